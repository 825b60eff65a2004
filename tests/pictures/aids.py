"""Pictures, and the file messages that clients make of them."""

import random
from hashlib import sha256
from io import BytesIO

import anyio
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from PIL import Image

from dormouse.nostr import kinds
from tests.mind.aids import live

URL = "https://blossom.example/cat.png"


def drawn(colour="red", size=(40, 30), form="PNG", mode="RGB", **options):
    written = BytesIO()
    Image.new(mode, size, colour).save(written, form, **options)
    return written.getvalue()


CAT = drawn()


def encrypted(data, media_type="image/png", *, nonce_bytes=16, write=bytes.hex):
    """What the host serves, and the tags of the message."""
    key, nonce = random.randbytes(32), random.randbytes(nonce_bytes)
    served = AESGCM(key).encrypt(nonce, data, None)
    return served, {
        "file-type": media_type,
        "encryption-algorithm": "aes-gcm",
        "decryption-key": write(key),
        "decryption-nonce": write(nonce),
        "x": sha256(served).hexdigest(),
        "ox": sha256(data).hexdigest(),
        "alt": "Encrypted file in chat",
    }


def send_file(person, data=CAT, media_type="image/png", **changes):
    """Returns the address and the key."""
    served, tags = encrypted(data, media_type)
    url = f"https://blossom.example/{tags['x']}"
    person.world.web.files[url] = served
    person.dm(url, kind=kinds.FILE_MESSAGE, tags=list((tags | changes).items()))
    return url, tags["decryption-key"]


async def answer_to_file(person, *args, **changes):
    before = len(person.texts())
    send_file(person, *args, **changes)
    await anyio.sleep(3)
    return "\n".join(person.texts()[before:])


def counting(messages, tools):
    return f"I see {len(messages[-1].pictures)}."


async def live_seeing(world, settings=None, *, script=counting, **options):
    world.model.sees = True
    world.web.files[URL] = CAT
    await live(world, settings, script=script, **options)


def shown(world):
    """The pictures of each prompt."""
    return [[each.data for message in prompt for each in message.pictures] for prompt in world.model.prompts]
