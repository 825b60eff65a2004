"""Where an embedding model's files are, and their one download from Hugging Face.

They are kept in the home, the one place where the systemd unit and the container may write.
"""

import hashlib
import os
from functools import partial
from pathlib import Path
from urllib.parse import urljoin

import anyio

from dormouse.base.errors import DormouseError
from dormouse.base.files import write_atomically
from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.config.search import DEFAULT_MODEL

HUB = "https://huggingface.co"
TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")  # the first found
DEFAULT_SHA256 = {
    TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    WEIGHTS[0]: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}
MAX_FILE_BYTES = 512 * 1024 * 1024
MAX_REDIRECTS = 5
DOWNLOAD_SECONDS = 1800


class SearchModelError(DormouseError):
    """Search goes on by words alone."""


def folder_of(model: str, home: Path) -> Path:
    return Path(model) if model.startswith("/") else home / "models" / model.replace("/", "--")


def weights_in(folder: Path) -> Path | None:
    """None unless the tokenizer is there too."""
    if not os.path.isfile(folder / TOKENIZER):
        return None
    return next((folder / name for name in WEIGHTS if os.path.isfile(folder / name)), None)


def is_offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on")


async def download(model: str, folder: Path, http: HttpClients, policy: NetworkPolicy) -> None:
    """Raises SearchModelError."""
    import httpx

    if is_offline():
        raise SearchModelError(f"{model} is not in {folder}, and HF_HUB_OFFLINE forbids its download")
    hub = (os.environ.get("HF_ENDPOINT") or HUB).rstrip("/")
    try:
        with anyio.fail_after(DOWNLOAD_SECONDS):
            for names in ((TOKENIZER,), WEIGHTS[:1] if model == DEFAULT_MODEL else WEIGHTS[:2]):
                await _download_first(model, names, f"{hub}/{model}/resolve/main/", folder, http, policy)
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise SearchModelError(f"{model} could not be downloaded ({type(error).__name__})") from None
    except OSError as error:
        raise SearchModelError(f"{model} could not be saved in {folder} ({error.strerror})") from None


async def _download_first(
    model: str, names: tuple[str, ...], base_url: str, folder: Path, http: HttpClients, policy: NetworkPolicy
) -> None:
    for name in names:
        if (body := await _get(base_url + name, http, policy)) is not None:
            from dormouse.base.threads import in_thread

            sha256 = DEFAULT_SHA256[name] if model == DEFAULT_MODEL else None
            return await in_thread(partial(_keep, folder / name, body, sha256), "search model")
    raise SearchModelError(f"the hub has no {names[0]} for {model}")


async def _get(url: str, http: HttpClients, policy: NetworkPolicy) -> bytes | None:
    """None if the hub has no such file. It also answers 401 for a model that does not exist."""
    for _ in range(MAX_REDIRECTS + 1):
        page = await http.get(url, policy, guarded=False, headers={}, max_bytes=MAX_FILE_BYTES)
        if not page.redirect:
            break
        url = urljoin(url, page.redirect)
    if page.status in (401, 403, 404):
        return None
    if page.status != 200:
        raise SearchModelError(f"the hub answered a download with status {page.status}")
    if page.body is None:
        raise SearchModelError(f"a file of the model is over {MAX_FILE_BYTES // 2**20} MiB")
    return page.body


def _keep(path: Path, body: bytes, sha256: str | None) -> None:
    if sha256 and hashlib.sha256(body).hexdigest() != sha256:
        raise SearchModelError(f"the hub's {path.name} is not the file that this Dormouse was tested with")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, body)
