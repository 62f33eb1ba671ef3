"""Run a reproducer that TILEWRIGHT_VERIFY=1 wrote, and say whether the two backends still differ."""

import argparse

import tilewright
from tilewright import _settings
from tilewright._cli import output
from tilewright._cli.kernel_file import to_generic_form
from tilewright._errors import UserError
from tilewright._files import display


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="REPRODUCER.zip")
    parser.add_argument(
        "--backend",
        choices=("native", "tileir", *_settings.HOST_BACKENDS),
        help="check this one instead; sim runs native's code without a GPU, and is compared with cpu",
    )
    output.add_json_argument(parser)


def _check_kernel(text: str, file: str, written_by: str | None) -> None:
    """Triton's IR changes between its releases, and its parser gives no usable error in this process."""
    import triton

    try:
        to_generic_form(text, f"{display(file)}/kernel.ttir")
    except UserError as error:
        if written_by == triton.__version__:
            raise
        wanted = f"Triton {written_by}, which wrote it" if written_by else "the Triton that wrote it"
        raise UserError(f"{error}. This is Triton {triton.__version__}: replay it with {wanted}") from None


def run(arguments: argparse.Namespace) -> int:
    import triton

    from tilewright._plugin.selection import selection
    from tilewright._trials import reproducer, verify
    from tilewright._trials.candidates import Candidates
    from tilewright._trials.launch import NotTriedError
    from tilewright._trials.trial import trial_of

    saved = reproducer.read(arguments.file)
    _check_kernel(saved.source.text, arguments.file, saved.triton_version)
    backend = arguments.backend or saved.backend
    with tilewright.backend(backend):
        if backend == "native" and selection.on_host():
            raise UserError("the native backend needs a GPU, and there is none. Try --backend sim")
        kernel = triton.compile(
            saved.source, options=saved.options | {"tw_backend": backend, "tw_trial": True}
        )
        if kernel.metadata.tw_backend != backend:
            raise UserError(f"the {backend} backend cannot compile it: {kernel.metadata.tw_stock_reason}")
        candidates = Candidates(saved.source, kernel.metadata, kernel.run, kernel.function)
        driver = triton.runtime.driver.active
        launch = saved.launch(
            driver.get_active_torch_device(), driver.get_current_stream(driver.get_current_device())
        )
        reference = verify.reference_for(backend, launch)
        try:
            with trial_of(launch, candidates.ir, "verify") as trial:
                _, difference = verify.compare(candidates, reference, trial)
        except NotTriedError as reason:
            raise UserError(f"{candidates.name} cannot be checked: {reason}") from None

    if arguments.json:
        result = {"kernel": candidates.name, "backend": backend, "reference": reference, "grid": saved.grid}
        output.print_json(result | {"difference": difference and vars(difference)})
    else:
        print(f"{candidates.name} on {backend}, against {reference}: {difference or 'they agree'}")
    return output.FAILED if difference else output.SUCCESS
