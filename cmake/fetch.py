"""Unpacks conda-forge packages, without their dependencies: fetch.py PREFIX NAME==VERSION..."""

import asyncio
import os
import sys

import rattler


async def fetch(prefix: str, specs: list[str]) -> None:
    platforms = [rattler.Subdir.current(), rattler.Subdir("noarch")]
    found = await rattler.Gateway().query(["conda-forge"], platforms, specs, recursive=False)
    builds = sorted((record for records in found for record in records), key=lambda r: r.build_number)
    latest = {record.name.normalized: record for record in builds}
    if len(latest) < len(specs):
        sys.exit(f"conda-forge lacks one of {', '.join(specs)} for {platforms[0]}.")
    await rattler.install(list(latest.values()), prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(sys.argv[1], sys.argv[2:]))
    # rattler's threads can abort an interpreter that shuts down around them.
    os._exit(0)
