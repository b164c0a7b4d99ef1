import pytest

from gpuclust.backend.cuda import compiler, sources
from tests.compilation import checks, sass, variants
from tests.compilation.resources import resources

nvrtc = pytest.importorskip("cupy.cuda", reason="needs the extra cuda12 or cuda13").nvrtc


def test_every_kernel_has_variants():
    kernels = {name for name, struct in sources.declarations().items() if struct.threads}
    assert set(map(variants.kernel_of, variants.choices(90))) == kernels


def test_the_covering_set_holds_every_option():
    compiled = [variant for card in variants.CARDS for variant in variants.covering(card)]
    for card in variants.CARDS:
        for name, groups in variants.choices(card).items():
            own = [variant for variant in compiled if variant.startswith(variants.kernel_of(name))]
            missing = [o for group in groups for o in group if not any(str(o) in v for v in own)]
            assert not missing, name


@pytest.mark.parametrize("capability", variants.CARDS)
def test_each_card_gets_its_own_shapes_and_the_kernels_that_depend_on_it(capability):
    compiled = variants.covering(capability)
    kernels = set(map(variants.kernel_of, variants.choices(capability)))
    left_out = kernels - {variant.partition("<")[0] for variant in compiled}
    assert left_out and not any(map(variants.depends_on_the_card, left_out))
    for shape in variants.shapes(capability, (None, 64, 128)):
        assert any(variant.endswith(f" {shape}>") for variant in compiled)


@pytest.mark.parametrize("capability", variants.CARDS)
def test_kernels_compile_without_spills(capability):
    logs = {v: checks.build(v, capability).log for v in variants.covering(capability)}
    assert {v: found for v, log in logs.items() if (found := checks.complaints(log))} == {}


def test_a_spill_is_noticed():
    variant = "ProductSearch<Rows<float>, Rows<float>, Count, 128, 2, true, false, 8>"
    log = compiler.compile_source(nvrtc, sources.translation_unit(variant), 80).log
    assert any("spill" in line for line in checks.complaints(log))


@pytest.mark.parametrize(
    ("capability", "instructions"),
    [
        (75, ["HMMA.1688.F32", "LDSM.16.M88.4", "STS.128", "LDG.E.128"]),
        (80, ["HMMA.16816.F32", "LDSM.16.M88.4", "LDGSTS.E.BYPASS.128"]),
        (89, ["HMMA.16816.F32", "LDSM.16.M88.4", "LDGSTS.E.BYPASS.128"]),
        (90, ["HGMMA.64x128x16.F32", "UBLKCP", "LDG.E.128"]),
        (120, ["HMMA.16816.F32", "LDSM.16.M88.4", "LDGSTS.E.BYPASS.128"]),
    ],
)
def test_tiles_use_tensor_cores_and_wide_loads(capability, instructions):
    shape = variants.shapes(capability)[-1]
    variant = f"ProductSearch<Rows<float>, Rows<float>, CountAndLink, {shape}>"
    built = checks.build(variant, capability)
    assert resources(variant, capability, built.log).blocks >= int(shape.rpartition(",")[2])
    code = checks.disassemble(built.cubin)
    if code is None:
        pytest.skip("needs the extra dev, for nvdisasm")
    assert [name for name in instructions if name not in code] == []
    inner, tile = sass.loops(code).values()
    assert inner[instructions[0].partition(".")[0]] >= 8
    assert not {"DADD", "DMUL", "DFMA", "LDL", "STL"} & {*inner, *tile}


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("Used 32 registers", (8, 1.0, "threads")),
        ("Used 65 registers, 1024 bytes smem", (3, 0.375, "registers")),
        ("Used 20 registers, 41984 bytes smem", (3, 0.375, "shared memory")),
    ],
)
def test_occupancy_follows_the_scarcest_resource(log, expected):
    assert resources("FindRoots", 80, log)[2:] == expected
