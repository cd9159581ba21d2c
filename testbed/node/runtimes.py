"""Real programs that print how they size themselves, from conda-forge. Run as a module, it fetches the named ones.

They live under CACHE, which a pod mounts from its node at the same path.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from testbed.programs import CACHE, conda_prefix

_GO = """package main
import ("fmt"; "runtime")
func main() { fmt.Printf("cpus=%d\\n", runtime.GOMAXPROCS(0)) }
"""
_JAVA = """class Main { public static void main(String[] arguments) {
  Runtime runtime = Runtime.getRuntime();
  System.out.println("cpus=" + runtime.availableProcessors() + " heap=" + (runtime.maxMemory() >> 20));
}}
"""
_CSHARP = 'System.Console.WriteLine("cpus=" + System.Environment.ProcessorCount);'


def command(name: str) -> list[str]:
    """Prints "cpus=N", and for Java "heap=MiB". Compiles on the host, with no network."""
    return list(map(str, _RUNTIMES[name][1](fetch(name), _folder(name))))


def dotnet_command(source: str, name: str) -> list[str]:
    return list(map(str, _dotnet(fetch("dotnet"), _folder(name), source)))


def java_command(source: str, name: str) -> list[str]:
    return list(map(str, _java(fetch("java-21"), _folder(name), source)))


def fetch(name: str) -> Path:
    return conda_prefix(_RUNTIMES[name][0])


def _folder(name: str) -> Path:
    folder = CACHE / "runtimes" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _compile(folder: Path, *words: object, **environment: str) -> None:
    subprocess.run(list(map(str, words)), cwd=folder, env=os.environ | environment, check=True, timeout=300)


def _go(prefix: Path, folder: Path) -> list[object]:
    # With no go.mod, the program gets the defaults of its compiler's version.
    (folder / "main.go").write_text(_GO)
    _compile(folder, prefix / "bin/go", "build", "main.go", CGO_ENABLED="0", GOCACHE=str(folder / "cache"))
    return [folder / "main"]


def _java(prefix: Path, folder: Path, source: str = _JAVA) -> list[object]:
    (folder / "Main.java").write_text(source)
    _compile(folder, prefix / "bin/javac", "Main.java")
    return [prefix / "bin/java", "-cp", folder, "Main"]


def _dotnet(prefix: Path, folder: Path, source: str = _CSHARP) -> list[object]:
    # The compiler itself, since `dotnet build` would look for packages.
    root = prefix / "lib/dotnet"
    [compiler], [runtime] = root.glob("sdk/*/Roslyn/bincore/csc.dll"), root.glob("shared/Microsoft.NETCore.App/*")
    libraries = [f"-r:{library}" for library in runtime.glob("System.*.dll")]
    (folder / "main.cs").write_text(source)
    _compile(folder, root / "dotnet", compiler, "-nologo", "-optimize", *libraries, "main.cs", "-out:main.dll")
    options = {
        "framework": {"name": runtime.parent.name, "version": runtime.name},
        "configProperties": {"System.Globalization.Invariant": True},
    }
    (folder / "main.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
    return [root / "dotnet", folder / "main.dll"]


def _node(prefix: Path, _: Path) -> list[object]:
    return [prefix / "bin/node", "-p", "'cpus=' + os.availableParallelism()"]


def _joblib(prefix: Path, _: Path) -> list[object]:
    return [prefix / "bin/python", "-c", "import joblib; print(f'cpus={joblib.cpu_count()}')"]


def _erlang(prefix: Path, _: Path) -> list[object]:
    program = 'io:format("cpus=~p~n", [erlang:system_info(schedulers_online)]), halt().'
    return [prefix / "bin/erl", "-noshell", "-eval", program]


_RUNTIMES: dict[str, tuple[str, Callable[[Path, Path], list[object]]]] = {
    "go-1.23": ("go-nocgo=1.23.12", _go),
    "go-1.26": ("go-nocgo=1.26.3", _go),
    "java-8": ("openjdk=8.0.472", _java),
    "java-21": ("openjdk=21.0.10", _java),
    "dotnet": ("dotnet-sdk=9.0.203", _dotnet),
    "node": ("nodejs=24.16.0", _node),
    "joblib": ("joblib=1.5.3", _joblib),
    "erlang": ("erlang=28.5", _erlang),
}

if __name__ == "__main__":
    for each in sys.argv[1:]:
        fetch(each)
