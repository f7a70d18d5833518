import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import studies
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.interface import cli as command_line
from tracermap.pipelines.results.publish import Destination


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_index(tmp_path_factory):
    os.environ["TRACERMAP_INDEX"] = str(tmp_path_factory.mktemp("index"))
    os.environ["TRACERMAP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _no_output_holds_a_path(tmp_path_factory):
    """Every test that writes a result is thereby a test of privacy, whatever its options."""
    publish, root = Destination.publish, tmp_path_factory.getbasetemp().as_posix().encode()

    def checked(destination, write, *more):
        def write_and_check(folder):
            write(folder)
            texts = [file for file in folder.rglob("*") if file.suffix in (".json", ".toml", ".tsv", ".html", ".txt")]
            assert not [file.name for file in texts if root in file.read_bytes()], "an output holds a path"

        publish(destination, write_and_check, *more)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Destination, "publish", checked)
        yield


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("TRACERMAP_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TRACERMAP_DATA does not name the folder of public scans")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def export(data, tmp_path_factory):
    """Unzips a real export once."""

    def unzipped(name):
        folder = tmp_path_factory.getbasetemp() / "exports" / name
        if not folder.exists():
            with zipfile.ZipFile(data / "exports" / f"{name}.zip") as archive:
                archive.extractall(folder)
        return folder

    return unzipped


@dataclass
class Command:
    capsys: object

    def __call__(self, *words, status=0):
        """Everything printed, on either stream."""
        code = command_line.run([str(word) for word in words])
        printed = "".join(self.capsys.readouterr())
        assert code == status, printed
        return printed

    def refusal(self, *words):
        """The one message of a refused command, which must leave no output."""
        out = Path(words[words.index("-o") + 1]) if "-o" in words else None
        existed = out is None or out.exists()
        message = self(*words, status=2)
        assert message.startswith("tracermap: error: ") and message.count("\n") == 1
        assert existed or not (out.exists() or list(out.parent.glob(".*partial")))
        return message


@pytest.fixture
def cli(capsys):
    return Command(capsys)


@pytest.fixture(scope="session")
def head():
    return phantoms.head((36, 40, 30))


@pytest.fixture(scope="session")
def head_files(head, tmp_path_factory):
    return studies.save_head(head, tmp_path_factory.mktemp("head"))


@pytest.fixture(scope="session")
def torso():
    return phantoms.torso((48, 36, 40))


@pytest.fixture(scope="session")
def torso_files(torso, tmp_path_factory):
    return studies.save_torso(torso, tmp_path_factory.mktemp("torso"))
