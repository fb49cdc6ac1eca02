"""`verify`: check a certificate's proof, and that its model is the one that its problem gives today."""

from dataclasses import asdict, dataclass
from typing import Any

from opt_model.errors import InputError
from opt_model.files import StrPath, read_text
from opt_model.hardware import PARAMETERS, Chip, chip_names, load_chip
from opt_model.hardware.catalogue import chip_from_profile
from opt_model.problem import Problem, problem_type
from opt_model.proof import schema
from opt_model.proof.certificate import stored, subject_digest
from opt_model.proof.checker import Rejected, check


@dataclass(frozen=True)
class Verdict:
    """True only if the proof holds and is about today's model of the stated problem."""

    proof_holds: bool
    model_is_current: bool
    message: str
    cycles: int | None = None
    boxes: int = 0

    @property
    def valid(self) -> bool:
        return self.proof_holds and self.model_is_current

    def __bool__(self) -> bool:
        return self.valid

    def to_dict(self) -> dict[str, Any]:
        return {"valid": self.valid} | asdict(self)


def verify(path: StrPath) -> Verdict:
    """Check a certificate file. A file that is not a certificate raises `InputError`."""
    text = read_text(path, schema.MAX_BYTES)
    try:
        return verify_text(text)
    except InputError as error:
        raise InputError(f"{path} cannot be read as a certificate: {error}") from None


def verify_text(text: str) -> Verdict:
    certificate = schema.parse(text)
    try:
        boxes = check(certificate)
    except Rejected as reason:
        return Verdict(False, False, f"rejected: {reason}")
    try:
        problem = problem_type(certificate.operator).from_record(certificate.problem)
        subject = _current_subject(certificate, problem)
    except (InputError, Rejected) as reason:
        message = (
            f"the proof holds for the model stored in the certificate, but that model differs from today's: {reason}. "
            "Either the file was edited or the latency model has changed; solve again for a current certificate"
        )
        return Verdict(True, False, message, certificate.cycles, boxes)
    claim = "no plan is legal" if certificate.cycles is None else problem.claim(certificate.cycles)
    return Verdict(True, True, f"verified: {claim} for {subject} ({boxes:,} boxes checked)", certificate.cycles, boxes)


def _current_subject(certificate: schema.Certificate, problem: Problem) -> str:
    """What the certificate is about, in words, once its models are found equal to today's."""
    chip = chip_from_profile(certificate.chip)
    models = problem.models(chip, problem.checked_pins(certificate.pins), certificate.target)
    if [model.name for model in models] != [branch.model.name for branch in certificate.branches]:
        raise Rejected("its problem, chip and pins give other branches")
    for model, branch in zip(models, certificate.branches, strict=True):
        if stored(model) != branch.model:
            raise Rejected(f"its problem, chip and pins give other formulas for {model.name}")
    subject = certificate.operator, certificate.problem, certificate.chip, certificate.pins, certificate.target
    if subject_digest(*subject) != certificate.subject_sha256:
        raise Rejected("its problem, chip or pins are not those that it was written for")
    limits = [f"{name}={value}" for name, value in certificate.pins.items()]
    limits += [f"target {certificate.target}"] * bool(certificate.target)
    return f"{problem.describe()[0]} on {_chip_in_words(chip)}" + f", with {', '.join(limits)}" * bool(limits)


def _chip_in_words(chip: Chip) -> str:
    """A certificate brings its own chip, so a shipped name with other parameters must not pass for that SoC."""
    if chip.name not in chip_names():
        return f"the custom chip {chip.name!r}"
    shipped = load_chip(chip.name)
    changed = [f"{name}={getattr(chip, name)}" for name in PARAMETERS if getattr(chip, name) != getattr(shipped, name)]
    return chip.name + f" changed to {', '.join(changed)}" * bool(changed)
