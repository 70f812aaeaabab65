"""Text that is safe to store and send, whoever wrote it."""


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace lone surrogates, which UTF-8 cannot hold, with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def one_line(text: str, limit: int = 400) -> str:
    """Flatten foreign text for use inside an error message."""
    flat = " ".join(well_formed(text[: 8 * limit]).split())
    return flat if len(flat) <= limit else flat[: limit - 1] + "…"
