from gatekeeper.report.language import Formats


def test_a_figure_of_any_size_can_be_printed():
    written = [Formats("en").exact(value) for value in (1e-9, 12.5, 8.9e8, -2e15)]
    assert written == ["0.000000001", "12.5", "890,000,000", "\N{MINUS SIGN}2,000,000,000,000,000"]
