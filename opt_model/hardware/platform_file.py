"""Reading a CANN platform `.ini` file into the keys of a chip profile."""

import configparser
from typing import Any

from opt_model.errors import InputError, shown
from opt_model.files import StrPath, read_text

_FAMILY_OF_ARCH = {"3510": "950", "2201": "910B"}

_KEYS = {
    "cores": ("SoCInfo", "cube_core_cnt"),
    "l2_bytes": ("SoCInfo", "l2_size"),
    "clock_mhz": ("AICoreSpec", "cube_freq"),
    "l0a_bytes": ("AICoreSpec", "l0_a_size"),
    "l0b_bytes": ("AICoreSpec", "l0_b_size"),
    "l0c_bytes": ("AICoreSpec", "l0_c_size"),
    "l1_bytes": ("AICoreSpec", "l1_size"),
    "ub_bytes": ("AICoreSpec", "ub_size"),
    "bias_table_bytes": ("AICoreSpec", "bt_size"),
    "ddr_rate": ("AICoreMemoryRates", "ddr_rate"),
    "l2_rate": ("AICoreMemoryRates", "l2_rate"),
    "l2_write_rate": ("AICoreMemoryRates", "l2_write_rate"),
    "ub_to_l2_rate": ("AICoreMemoryRates", "ub_to_l2_rate"),
}

# Read on the 950 alone. The 910B files give twice the real MTE1 rates, and rates for two paths that the chip
# lacks. `[DtypeMKN]` is never read: it describes a storage layout, and would overstate fp32 eightfold.
_KEYS_950 = {
    "l1_to_l0a_rate": ("AICoreMemoryRates", "l1_to_l0_a_rate"),
    "l1_to_l0b_rate": ("AICoreMemoryRates", "l1_to_l0_b_rate"),
    "l0c_to_ub_rate": ("AICoreMemoryRates", "l0_c_to_ub_rate"),
    "ub_to_l1_rate": ("AICoreMemoryRates", "ub_to_l1_rate"),
}


def read_platform_file(path: StrPath) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(read_text(path), source=str(path))
    except configparser.Error as error:
        raise InputError(f"{path} is not a CANN platform file: {' '.join(error.message.split())[:160]}") from None

    def text(section: str, key: str) -> str:
        if not (value := parser.get(section, key, fallback="")):
            raise InputError(f"{path} has no {key} in [{section}]")
        return value

    def number(section: str, key: str) -> int:
        value = text(section, key)
        if not value.isdecimal() or len(value) > 18:
            raise InputError(f"{path}: {key} must be a whole number, not {shown(value)}")
        return int(value)

    name = text("version", "SoC_version").removeprefix("Ascend")
    arch = text("version", "NpuArch")
    if arch not in _FAMILY_OF_ARCH:
        raise InputError(f"{path}: NpuArch {shown(arch)} is not modelled; only 3510 (950) and 2201 (910B, 910C) are")
    family = _FAMILY_OF_ARCH[arch]
    values = {ours: number(*theirs) for ours, theirs in (_KEYS | _KEYS_950 if family == "950" else _KEYS).items()}
    vectors = number("SoCInfo", "vector_core_cnt") // max(1, values["cores"])
    return {"name": name, "family": family, "vectors_per_core": vectors} | values
