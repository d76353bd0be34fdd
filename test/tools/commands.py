"""Runs programs for the tests, as a user would."""

import os
import subprocess


def run(*command, status=0, env=None, **options):
    """Runs a command with `env` added to the environment, and insists on its exit status."""
    result = subprocess.run([str(word) for word in command], env=os.environ | (env or {}), text=True,
                            stdin=subprocess.DEVNULL, capture_output=True, **options)
    assert result.returncode == status, f"{command} ended with {result.returncode}:\n{result.stdout}{result.stderr}"
    return result


def compile_against(prefix, compiler, source, program):
    """Builds a program from what pkg-config says of the Weft that is installed in `prefix`."""
    flags = run("pkg-config", "--define-prefix", "--cflags", "--libs", "weft",
                env={"PKG_CONFIG_LIBDIR": f"{prefix}/lib/pkgconfig"}).stdout.split()
    run(*compiler, source, "-o", program, *flags, f"-Wl,-rpath,{prefix}/lib")
    return program
