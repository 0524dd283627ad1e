"""llama.cpp and Ollama, each serving the small model. `infra/check --full` installs them."""

import os
import signal
import subprocess
import urllib.request
from pathlib import Path

from infra.local_model.weights import model_file
from infra.servers import Server, program

WINDOW = 4096
_INSTALLED = Path(__file__).parents[2] / ".local-model"


def _program(name: str) -> str:
    installed = _INSTALLED / name / "bin" / name
    return str(installed) if installed.exists() else program(name)


class _ModelServer(Server):
    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def _probe(self) -> None:
        urllib.request.urlopen(f"{self.url}/models").close()


class LlamaCpp(_ModelServer):
    def start(self) -> None:
        # Two slots of one window each, since a turn's two requests begin differently. One thread,
        # since several wait for each other, and so crawl on a busy machine.
        options = ["--jinja", "--ctx-size", str(2 * WINDOW), "--parallel", "2", "--no-kv-unified"]
        options += ["--threads", "1", "--seed", "1"]
        # A build for any processor has no instructions for half-precision numbers.
        options += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
        address = ["--host", "127.0.0.1", "--port", str(self.port)]
        command = [_program("llama-server"), "--model", str(model_file()), *options, *address]
        self._launch(command, self._probe)


class Ollama(_ModelServer):
    """Its one model is named `small`."""

    # It must end the process that runs the model.
    _stop_signal = signal.SIGTERM

    def start(self) -> None:
        variables = os.environ | {
            "HOME": str(self.folder),
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_CONTEXT_LENGTH": str(WINDOW),
            "OLLAMA_NO_CLOUD": "1",
        }
        self._launch([_program("ollama"), "serve"], self._probe, env=variables)
        recipe = self.folder / "Modelfile"
        template = Path(__file__).with_name("chat.gotmpl").read_text()
        recipe.write_text(
            f'FROM {model_file()}\nTEMPLATE """{template}"""\nPARAMETER num_thread 1\n'
        )
        create = [_program("ollama"), "create", "small", "--file", str(recipe)]
        subprocess.run(create, env=variables, check=True, capture_output=True)
