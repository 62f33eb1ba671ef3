"""What `tilewright bench` makes of the GPU's launches, through the stand-in driver."""

from plugin_kernels import run_script
from stand_in_gpu import PRETEND, needs_no_gpu, stand_in_variables


@needs_no_gpu
def test_a_fallback_stock_and_a_swapped_binary_do_not_count_as_native(tmp_path):
    script = """
    from tilewright._bench.entrant import Entrant
    from tilewright.bench import Workload

    kernel, y = new_add_one(), torch.zeros(100)

    def launch(**options):
        kernel[(2,)](x, y, 100, 64, **options)
        y.fill_(1)  # The stand-in computes nothing.

    def swapped():
        compiled = compile_add_one(num_warps=2)
        compiled.kernel = compile_add_one(tw_backend="triton").kernel
        compiled[(2, 1, 1)](x, y, 100, 64)
        y.fill_(1)

    for column, call, config in [
        ("native", launch, {}),
        ("triton", launch, {}),
        ("native", launch, {"ptx_version": 84}),
        ("native", launch, {"tw_backend": "triton"}),
        ("optimized", launch, {"tw_backend": "native"}),
        ("native", swapped, {}),
    ]:
        entrant = Entrant(column, Workload(call, [config], [y], lambda: [x + 1]), config)
        entrant.qualify()
        print("verdict", entrant.fault or entrant.launches[0].ran)
    """
    process = run_script(tmp_path, PRETEND + script, TILEWRIGHT_FALLBACK="1", **stand_in_variables())
    verdicts = [line[8:] for line in process.stdout.splitlines() if line.startswith("verdict ")]
    assert len(verdicts) == 6, process.stderr
    assert verdicts[:2] == ["native", "triton"]
    assert verdicts[2].startswith("fallback: add_one fell back to stock Triton")
    assert verdicts[3].startswith("unproven: add_one ran as triton, not native")
    assert verdicts[4].startswith("unproven: add_one ran as native, not triton")
    assert verdicts[5] == "unproven: add_one: the loaded bytes are not those that were compiled"
