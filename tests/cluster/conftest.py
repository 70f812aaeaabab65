import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and (release := item.funcargs.get("namespace")):
        report.sections.append(("cluster", release.describe()))
    return report


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    """A release that is not installed yet."""
    from tests.cluster.release import Release

    with Release(tmp_path_factory.mktemp("release")) as release:
        yield release
