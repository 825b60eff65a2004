"""An OpenAI-style server that answers at once. It prints each question's mark, so that its calls can be counted."""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

QUESTION = re.compile(r"Question (\w+)\?")
NO_QUESTION = "-"  # the agent's own call, as when it sums up a long conversation


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        last = str(request["messages"][-1]["content"])
        asked = QUESTION.search(last)
        mark = asked[1] if asked and f"Answer {asked[1]}." not in last else NO_QUESTION
        sys.stdout.write(f"{mark}\n")
        sys.stdout.flush()
        choice = {"message": {"role": "assistant", "content": f"Answer {mark}."}, "finish_reason": "stop"}
        body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 500, "completion_tokens": 5}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()
