"""`gpuproof agent`, which only `gpuproof network` runs."""


def agent() -> None:
    """Be one node's side of `gpuproof network`, which talks to it over the standard streams."""
    from gpuproof.api.agent import run_agent

    run_agent()
