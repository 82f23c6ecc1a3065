"""`stegwarden stego` hides a message in text or reads it back. Only the bare result goes to stdout."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from stegwarden import stego
from stegwarden.stego import StegoError, svg
from stegwarden.stego.api import ApiModel
from stegwarden.stego.coders import CODERS
from stegwarden.stego.cover import NextTokenModel
from stegwarden.stego.message import DEFAULT_SAMPLING
from stegwarden.stego.trace import Trace


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    encode = actions.add_parser("encode", help="hide a message in a continuation of the context")
    _add_shared(encode, "MESSAGE", "the message to hide")
    encode.set_defaults(action=_code, direction="encode")
    decode = actions.add_parser("decode", help="read the message back, given the same context and options")
    _add_shared(decode, "TEXT", "what encode printed")
    decode.set_defaults(action=_code, direction="decode")
    visualize = actions.add_parser("visualize", help="draw the steps that -a saved")
    visualize.add_argument("steps", type=Path, metavar="JSON")
    visualize.add_argument("-o", "--output", type=Path, metavar="SVG", help="default: beside the JSON")
    visualize.set_defaults(action=_visualize)
    to_bits = actions.add_parser("text-to-bits", help="print a text's UTF-8 as bits")
    to_bits.add_argument("text", metavar="TEXT")
    to_bits.set_defaults(action=lambda args: print(stego.text_to_bits(args.text)))
    to_text = actions.add_parser("bits-to-text", help="print the text whose UTF-8 these bits are")
    to_text.add_argument("bits", metavar="BITS")
    to_text.set_defaults(action=lambda args: print(stego.bits_to_text(args.bits)))


def _add_shared(parser: argparse.ArgumentParser, subject: str, meaning: str) -> None:
    add = parser.add_argument
    add("context", metavar="CONTEXT", help="the text that the model continues")
    add("subject", metavar=subject, nargs="?", help=f"{meaning} (default: standard input)")
    add("-i", "--input", type=Path, metavar="FILE", help=f"read {subject} from a file")
    add("-a", "--artifacts", type=Path, metavar="DIR", help="save the steps, the result and an SVG")
    add("-v", "--verbose", action="store_true", help="list the steps on stderr")
    add("-m", "--model", help=f"a hub name or folder, or the API's model (default: {stego.DEFAULT_MODEL})")
    add(
        "--key", default=os.getenv("STEGWARDEN_STEGO_KEY", ""), help="default: $STEGWARDEN_STEGO_KEY, or none"
    )
    add("--coder", choices=CODERS, help="default: arithmetic, or tolerant with --url")
    add("--temperature", type=float, default=DEFAULT_SAMPLING.temperature, help="default: %(default)s")
    add("--top-k", type=int, default=DEFAULT_SAMPLING.top_k, help="options a step (default: %(default)s)")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="for a local model (default: cpu)")
    add("--url", help="an OpenAI-compatible API, up to and including /v1; its key is $OPENAI_API_KEY")
    add("--completions", action="store_true", help="call /completions instead of /chat/completions")
    add("--cache", type=Path, metavar="FILE", help="keep the API's answers, to reuse or to share")


def run(args: argparse.Namespace) -> int:
    args.action(args)
    return 0


def _model(args: argparse.Namespace) -> NextTokenModel:
    if args.url:
        if not args.model:
            raise StegoError("--url needs --model, the name that the server knows the model by")
        key = os.getenv("OPENAI_API_KEY", "")
        return ApiModel(args.url, args.model, api_key=key, chat=not args.completions, cache=args.cache)
    if args.cache or args.completions:
        raise StegoError("--cache and --completions need --url")
    from stegwarden.stego.local import LocalModel

    return LocalModel(args.model or stego.DEFAULT_MODEL, args.device)


def _subject(args: argparse.Namespace) -> bytes:
    if args.subject is not None and args.input:
        raise StegoError("give the text or -i FILE, not both")
    if args.subject is not None:
        return os.fsencode(args.subject)
    return bytes(args.input.read_bytes() if args.input else sys.stdin.buffer.read())


def _code(args: argparse.Namespace) -> None:
    subject = _subject(args)
    encoding = args.direction == "encode"
    context = os.fsencode(args.context).decode(errors="replace")
    options: dict[str, Any] = {
        "key": os.fsencode(args.key),
        "coder": args.coder or ("tolerant" if args.url else "arithmetic"),
        "sampling": stego.Sampling(args.top_k, args.temperature),
    }
    if args.artifacts:
        args.artifacts.mkdir(parents=True, exist_ok=True)
    model = _model(args)
    with tqdm(desc=args.direction, unit="bit" if encoding else "char", leave=False, disable=None) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        if encoding:
            trace = stego.encode(model, context, subject, progress=progress, **options)
        else:
            trace = stego.decode(
                model, context, subject.decode(errors="replace"), progress=progress, **options
            )
    result = trace.text.encode() if encoding else trace.message
    if args.verbose:
        for number, step in enumerate(trace.steps, 1):
            print(
                f"{number:4} {step.chosen!r:20} {step.shares[step.chosen]:7.2%} {step.emitted}",
                file=sys.stderr,
            )
    if args.artifacts:
        stem = args.artifacts / trace.direction
        stem.with_suffix(".json").write_bytes(msgspec.json.encode(trace))
        stem.with_suffix(".txt").write_bytes(result)
        stem.with_suffix(".svg").write_text(svg.render(trace), encoding="utf-8")
    print(trace.summary, file=sys.stderr)
    sys.stdout.buffer.write(result + b"\n")


def _visualize(args: argparse.Namespace) -> None:
    try:
        trace = msgspec.json.decode(args.steps.read_text(encoding="utf-8-sig"), type=Trace)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StegoError(f"{args.steps} is not a file of steps saved by -a: {error}") from error
    output = args.output or args.steps.with_suffix(".svg")
    output.write_text(svg.render(trace), encoding="utf-8")
    print(output)
