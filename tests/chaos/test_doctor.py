"""`retinue doctor` on a stack with a broken part. A chaos run also asks it while a disk is really full."""

import re

import pytest

from tests.chaos.restarts import restart

pytestmark = [pytest.mark.slow, pytest.mark.long]
NO_SPACE = """
CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN RAISE disk_full USING MESSAGE = ''could not extend file: No space left on device''; END';
CREATE TRIGGER no_space BEFORE INSERT ON content.referrers EXECUTE FUNCTION no_space()
"""


def doctor(stack, **environment):
    """The checks that failed, and all that it said."""
    done = stack.run("doctor", **environment)
    failed = re.findall(r"^FAIL (.*)", done.stdout, re.MULTILINE)
    assert done.returncode == bool(failed), done.stderr
    return failed, done.stdout


async def test_an_operators_token_is_enough_and_a_stopped_database_is_the_only_failure(stack):
    token = stack.run("token", "create", "--scope", "operator", "--days", "1").stdout
    failed, said = doctor(stack, RETINUE_TOKEN=token)
    assert (failed, said.count("ok   ")) == ([], 9)

    stack.kill("postgres")
    for environment in ({}, {"RETINUE_TOKEN": token}):
        failed, said = doctor(stack, **environment)
        assert failed == ["sessions and the database"]
        assert ("ok   Temporal" in said, said.count("Start PostgreSQL"), said.count("skip ")) == (True, 1, 3)
    await restart(stack)


def test_a_full_database_disk_is_named(stack):
    with stack.database() as database:
        database.execute(NO_SPACE)
    try:
        failed, said = doctor(stack)
    finally:
        stack.sql("DROP FUNCTION no_space CASCADE")
    assert (failed, "disk is full" in said, "Start PostgreSQL" in said) == (["content"], True, False)
