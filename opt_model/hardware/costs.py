"""What the chip's units take for an amount of work. Matmul, attention and the derivations all use these.

A chip parameter may be symbolic here, so these formulas never branch on the value of a rate.
"""

from opt_model.algebra import Expr, Rate, Term, both, ceil_div, maximum, over, padding, share_of
from opt_model.hardware.chip import Chip

FRACTAL = 16  # the Cube works on 16x16 blocks of the output


def rounded(constant: Rate) -> Term:
    """A constant of the profile as a whole number of cycles or bytes."""
    return constant if isinstance(constant, Expr) else round(constant)


def launch_cycles(chip: Chip) -> Term:
    return rounded(chip.launch_us * chip.clock_mhz)


def cube_cycles(m: Term, n: Term, k: Term, cube_k: Term) -> Term:
    """One m x n x k product, without the start-up of its instructions."""
    return ceil_div(m, FRACTAL) * ceil_div(n, FRACTAL) * ceil_div(k, cube_k)


def mte1_cycles(chip: Chip, l0a_bytes: Term, l0b_bytes: Term, loads: Term) -> Term:
    """L0A and L0B are filled one after the other."""
    moving = over(l0a_bytes, chip.l1_to_l0a_rate) + over(l0b_bytes, chip.l1_to_l0b_rate)
    return moving + loads * rounded(chip.mte1_start_cycles)


def mixed_read_cycles(total_bytes: Term, missed_bytes: Term, hit_rate: Rate, miss_rate: Rate) -> Term:
    """Reading `total_bytes`, of which `missed_bytes` come from HBM. Times add, so the rates mix harmonically.

    Written as the time of all hits plus a surcharge on the misses, so that it grows with both amounts.
    """
    return over(total_bytes, hit_rate) + share_of(missed_bytes, maximum(0, 1 / miss_rate - 1 / hit_rate))


def shared_read_cycles(chip: Chip, total_bytes: Term, missed_bytes: Term) -> Term:
    """All cores' reads, on the bandwidth that they share."""
    l2_rate = chip.l2_rate * chip.l2_efficiency * chip.cores
    return mixed_read_cycles(total_bytes, missed_bytes, l2_rate, chip.hbm_peak_rate * chip.hbm_efficiency)


def core_read_cycles(chip: Chip, total_bytes: Term, missed_bytes: Term, loads: Term) -> Term:
    """One core's reads, at the cap of its own port. `total_bytes` includes each row's `row_waste_bytes`."""
    moving = mixed_read_cycles(total_bytes, missed_bytes, chip.l2_rate * chip.core_l2_gain, chip.core_hbm_rate)
    return moving + loads * rounded(chip.load_start_cycles)


def row_waste_bytes(chip: Chip, row_bytes: Term, pitch_bytes: int) -> Term:
    """What one row of a strided load costs beyond its data: the rest of its last line, and a fixed amount."""
    rest_bytes = padding(row_bytes, chip.line_bytes)
    unaligned: Term = pitch_bytes > chip.line_bytes
    if unaligned and pitch_bytes % chip.line_bytes == 0:  # after a row that ends inside a line, the next starts there
        unaligned = both(rest_bytes >= 1, row_bytes > chip.line_bytes)
    return rest_bytes + rounded(chip.row_overhead_bytes) + unaligned * rounded(chip.unaligned_row_bytes)


def fixpipe_cycles(chip: Chip, written_bytes: Term, drains: Term) -> Term:
    """Fixpipe writing from L0C to L2."""
    moving = over(written_bytes, chip.l2_write_rate * chip.fixpipe_efficiency)
    return moving + drains * rounded(chip.fixpipe_start_cycles)


def usable_l2_bytes(chip: Chip) -> Term:
    return rounded(chip.l2_bytes * chip.l2_usable)
