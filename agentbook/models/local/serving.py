"""The child process: llama.cpp's server, for as long as its parent holds standard input open."""

import json
import os
import sys

IDLE_SECONDS = 600
"""After these, the model's memory is given back until the next request."""


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    # llama.cpp prints too, so the address goes out on a descriptor of its own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.chat_template = settings["file"], settings["template"]
    params.hostnames, params.port, params.ui = ["127.0.0.1"], 0, False
    params.api_keys, params.sleep_idle_seconds = [settings["key"]], IDLE_SECONDS
    # One slot, no second copy of the weights and no cache of old prompts, for a laptop's memory.
    params.n_ctx, params.n_parallel = settings["context"], 1
    params.no_extra_bufts, params.cache_ram_mib = True, 0
    params.verbosity = 1
    server = xllamacpp.Server(params)
    print(server.listening_address, file=answers, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
