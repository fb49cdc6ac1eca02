from dataclasses import replace

import pytest

from opt_model import InputError, load_chip

# The keys that we read, with the values of a 910B4, and with the three entries that mislead.
PLATFORM = """\
[version]
SoC_version=Ascend910B4
NpuArch=2201
[SoCInfo]
cube_core_cnt=20
vector_core_cnt=40
memory_size=
l2_size=100663296
[AICoreSpec]
cube_freq=1500
l0_a_size=65536
l0_b_size=65536
l0_c_size=131072
l1_size=524288
ub_size=196608
bt_size=1024
[AICoreMemoryRates]
ddr_rate=32
l2_rate=110
l2_write_rate=86
ub_to_l2_rate=64
l1_to_l0_a_rate=512
l1_to_l0_b_rate=256
l0_c_to_ub_rate=256
ub_to_l1_rate=128
[DtypeMKN]
DT_FLOAT=16,8,16
"""


def read(tmp_path, text):
    path = tmp_path / "chip.ini"
    path.write_bytes(text.encode())
    return load_chip(path)


def test_a_platform_file_gives_the_shipped_soc_with_its_corrections(tmp_path):
    chip = read(tmp_path, PLATFORM.replace("\n", "\r\n"))
    assert chip == load_chip("910B4")
    assert (chip.l1_to_l0a_rate, chip.l1_to_l0b_rate, chip.l0c_to_ub_rate, chip.cube_k("fp32")) == (256, 128, 0, 4)
    assert not chip.edited


def test_a_new_soc_takes_its_own_sizes_and_its_familys_constants(tmp_path):
    chip = read(tmp_path, PLATFORM.replace("910B4", "910B9").replace("l1_size=524288", "l1_size=1048576"))
    assert chip == replace(load_chip("910B4"), name="910B9", l1_bytes=1 << 20)


def test_the_950_takes_its_mte1_rates_from_the_file(tmp_path):
    chip = read(tmp_path, PLATFORM.replace("2201", "3510"))
    assert (chip.family, chip.l1_to_l0a_rate, chip.cube_k("fp32")) == ("950", 512, 1)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2201", "1001", "'1001' is not modelled"),
        ("l1_size=524288\n", "", r"no l1_size in \[AICoreSpec\]"),
        ("cube_freq=1500", "cube_freq=fast", "cube_freq must be a whole number"),
        ("cube_core_cnt=20", "cube_core_cnt=0", "must be at least 1|over the limit"),
        ("[version]\n", "", "not a CANN platform file"),
    ],
)
def test_a_damaged_file_names_the_cause(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, PLATFORM.replace(old, new))


def test_a_file_cut_short_is_refused(tmp_path):
    for end in range(0, PLATFORM.index("ub_to_l2_rate"), 7):
        with pytest.raises(InputError):
            read(tmp_path, PLATFORM[:end])
