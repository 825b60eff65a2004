"""llama.cpp serving SmolLM2-135M-Instruct. It speaks the protocol well and says little of sense.

Offered tools, it tends to call one whatever it is asked, and to answer the result with "Done."
"""

import httpx

from tests.support.real.server import Server
from tests.support.real.tools import HERE, bare_environment, tool


class Llama(Server):
    key = "llama-test-key"
    model = "smollm2-135m-instruct"

    def __init__(self, folder, context_tokens=4096, *, tools=True):
        """Without `tools` it is never shown any, and answers in words, some ten times sooner."""
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self.context_tokens = context_tokens
        self.environment = bare_environment(folder)
        options = {
            "--host": "127.0.0.1",
            "--port": self.port,
            "--model": tool("smollm2.gguf"),
            "--alias": self.model,
            "--api-key": self.key,
            "--chat-template-file": HERE / ("tool_calls.jinja" if tools else "plain_chat.jinja"),
            "--ctx-size": context_tokens,
            "--parallel": 1,
            "--temp": 0,  # the same answer every run
            "--threads": 1,  # its threads spin on each other when the cores are busy
        }
        self.command = [tool("llama/bin/llama-server"), "--jinja", "--offline"]
        self.command += [word for option in options.items() for word in option]

    def is_ready(self):
        """The port opens before the model has loaded."""
        health = f"http://127.0.0.1:{self.port}/health"
        return super().is_ready() and httpx.get(health, timeout=30, trust_env=False).is_success
