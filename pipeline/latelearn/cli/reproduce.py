"""`latelearn reproduce`."""

from pathlib import Path

from latelearn.errors import LatelearnError, SettingsError


def reproduce(
    name: str | None = None,
    /,
    *,
    seeds: int = 5,
    data_dir: Path | None = None,
    out: Path = Path("results"),
    json: bool = False,
) -> None:
    """Rerun the papers' experiments, and show the results beside the published ones.

    Parameters
    ----------
    name
        A paper (skipe-rnn or aux-net) or one experiment, such as aux-net-sudden. By default, all.
    seeds
        How many times to repeat each run.
    data_dir
        A folder that holds the benchmarks. Without it they are downloaded once, and cached.
    out
        The folder for each experiment's JSON, Markdown tables and plots.
    json
        Print the tables as one JSON object.
    """
    import msgspec
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    from latelearn.research import aux_net, runner, skipe_rnn
    from latelearn.research.experiment import Setup

    if seeds < 1:
        raise SettingsError("--seeds must be at least 1")
    chosen = runner.choose([*skipe_rnn.EXPERIMENTS, *aux_net.EXPERIMENTS], name)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(f"cannot make the folder {out}: {error.strerror}") from None

    setup, records, failures = Setup(range(seeds), data_dir), {}, {}
    notices = Console(stderr=True, markup=False, highlight=False)
    # On a terminal the tables must pass through the bar's console, or the two overwrite each other.
    tables = notices if json or (notices.is_terminal and Console().is_terminal) else Console()
    if not tables.is_terminal:
        tables.width = 160
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=notices, redirect_stdout=False) as bar:
        task = bar.add_task("Runs", total=None)
        outcomes = runner.run(chosen, setup, lambda n, of: bar.update(task, completed=n, total=of))
        for experiment, outcome in outcomes:
            if isinstance(outcome, LatelearnError):
                failures[experiment.name] = outcome
                continue
            runner.write(experiment.name, outcome, setup, out)
            records[experiment.name] = runner.record(outcome)
            for table in outcome.tables:
                tables.print(runner.for_terminal(table), "")
    if records:
        notices.print(f"The tables and plots are in {out}")
    if json:
        print(msgspec.json.encode({"seeds": seeds, "experiments": records}).decode())
    if failures:
        reasons = "; ".join(dict.fromkeys(map(str, failures.values())))
        raise LatelearnError(f"could not run {', '.join(failures)}: {reasons}")
