from dataclasses import replace

from opt_model import load_chip
from opt_model.hardware.accuracy import accuracy_of
from opt_model.hardware.validation import HeldOutError

CHIP = replace(
    load_chip("910B"),
    errors=(
        HeldOutError(operator="matmul", timing="event_loop", rows=700, median=0.02, p90=0.05),
        HeldOutError(operator="matmul", timing="device", rows=50, median=0.12, p90=0.31),
    ),
)


def test_device_times_lead_even_where_another_timing_looks_better():
    accuracy = accuracy_of(CHIP, "matmul", ["warm L2"])
    assert "median 12%, p90 31%" in accuracy.line
    assert "not measured: warm L2" in accuracy.line
    assert accuracy.to_dict()["median_error"] == 0.12
    assert len(accuracy.to_dict()["errors"]) == 2


def test_an_operator_without_times_says_so():
    for operator in ("attention", "grouped"):
        accuracy = accuracy_of(CHIP, operator)
        assert f"nothing was measured for {operator} on the 910B family" in accuracy.line
        assert not accuracy.to_dict()["measured"]


def test_changing_a_fitted_constant_withdraws_the_error():
    assert not accuracy_of(CHIP.with_parameters({"launch_us": 7.7}), "matmul").errors
    assert accuracy_of(CHIP.with_parameters({"launch_us": CHIP.launch_us, "cores": 8}), "matmul").errors
