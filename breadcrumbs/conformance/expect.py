"""States what must hold in a conformance case. It does not use `assert`, which Python can be told to skip."""


class Mismatch(AssertionError):
    """Raised where an engine's answer is not the expected one."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Mismatch(f"{what}: found {found!r}, wanted {wanted!r}")
