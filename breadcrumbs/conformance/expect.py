"""States what must hold in a conformance case. It does not use `assert`, which Python can be told to skip."""


class Mismatch(AssertionError):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Mismatch(f"{what}: found {found!r}, wanted {wanted!r}")
