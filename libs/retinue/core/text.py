"""Text that is safe to store and send, whoever wrote it."""

import html


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace lone surrogates, which UTF-8 cannot hold, with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def one_line(text: str, limit: int = 400) -> str:
    """Flatten foreign text for use inside an error message."""
    flat = " ".join(well_formed(text[: 8 * limit]).split())
    return flat if len(flat) <= limit else flat[: limit - 1] + "…"


def tagged(tag: str, text: str, **attributes: str) -> str:
    """A block for a prompt. Nothing in `text` or an attribute can close it or open another."""
    named = "".join(f' {name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<{tag}{named}>\n{html.escape(text, quote=False)}\n</{tag}>"


def head_and_tail(text: str, characters: int, note: str = "[…]") -> str:
    """At most `characters` long, with `note` where the middle was."""
    if len(text) <= characters:
        return text
    room = max(0, characters - len(note) - 2)
    return f"{text[: room - room // 3]}\n{note}\n{text[len(text) - room // 3 :]}"


def path_endings(path: str) -> list[str]:
    """The path as it reads from each folder above it, as far as the last 256."""
    names = path.rsplit("/", 256)
    return ["/".join(names[start:]) for start in range(len(names))]
