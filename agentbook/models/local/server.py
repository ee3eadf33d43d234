"""Starting and stopping the child process."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from agentbook.core.errors import UsageError, shorten
from agentbook.models.local.files import model_file


@dataclass(frozen=True)
class Recipe:
    name: str
    template: str
    """Empty for the file's own."""
    context: int


class Server:
    def __init__(self, recipe: Recipe) -> None:
        """It blocks until the model has loaded."""
        if not (find_spec("xllamacpp") and find_spec("huggingface_hub")):
            raise UsageError(f"{recipe.name} needs agentbook's extra `local`. Install it.")
        file = model_file(recipe.name)
        # Any web page could otherwise reach a port on loopback.
        self.key = secrets.token_urlsafe()
        settings = {"file": str(file), "key": self.key} | vars(recipe)
        with tempfile.TemporaryFile() as log:
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("serving.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={name: value for name, value in os.environ.items() if "ANTHROPIC" not in name},
                text=True,
                # An interrupt of the kernel goes to its whole process group.
                start_new_session=True,
            )
            assert process.stdin
            assert process.stdout
            try:
                print(json.dumps(settings), file=process.stdin, flush=True)
                self.url: str = process.stdout.readline().strip()
                if not self.url:
                    log.seek(0)
                    said = shorten(log.read().decode(errors="replace"), 400)
                    also = " or its chat template" if recipe.template else ""
                    raise UsageError(f"llama.cpp cannot load {file.name}{also}: {said}")
            except BaseException:
                self.stop()
                raise

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        with self._process:
            self._process.kill()
