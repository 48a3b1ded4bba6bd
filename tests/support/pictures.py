"""Making images, finding them in requests, and a clipboard made of stand-in programs."""

import base64
import io
import shlex

from PIL import Image


def picture(colour="red", size=(40, 20), kind="PNG"):
    return encoded(Image.new("RGB", size, colour), kind)


def encoded(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def sent_images(request):
    parts = [
        part
        for message in request["messages"]
        if isinstance(message.get("content"), list)
        for part in message["content"]
    ]
    return [base64.b64decode(part["image_url"]["url"].rpartition(",")[2]) for part in parts if "image_url" in part]


def stand_in(folder, program, answers):
    """A program that prints the first answer whose key is among its arguments, and otherwise fails."""
    folder.mkdir(exist_ok=True)
    cases = []
    for number, (word, output) in enumerate(answers.items()):
        (file := folder / f"{program}.{number}").write_bytes(output)
        cases.append(f"*{shlex.quote(word)}*) exec /bin/cat {shlex.quote(str(file))};;")
    (folder / program).write_text(f'#!/bin/sh\ncase "$*" in {" ".join(cases)} esac\nexit 1\n')
    (folder / program).chmod(0o755)
