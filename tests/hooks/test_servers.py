"""How the hook finds, starts and replaces its local server, and how it uses a remote one."""

import json
import os
import shutil
import signal
import sys

import pytest

from tests.hooks.workplace import POLICY, StandIn, Workplace, answer, denial, eventually


@pytest.fixture
def place(tmp_path):
    with Workplace(tmp_path) as place:
        yield place


def test_the_local_server_follows_sayso_toml_and_comes_back_after_a_crash(place):
    place.add_hook("claude-code")
    session = StandIn(place).prompt()
    assert [denial(hook) for hook in [session.propose("ls", id) for id in "ab"]] == [None, None]
    first, waiting = place.server, session.propose("make")
    place.pause("make")

    place.file.write_text(POLICY + "then = ")
    assert "is not valid TOML" in denial(session.propose("ls"))
    place.file.write_text(POLICY.replace('"touch denied"', '"ls"'))
    assert "off limits" in denial(session.propose("ls"))
    assert (place.server["url"], place.server["pid"] == first["pid"]) == (first["url"], False)

    os.kill(place.server["pid"], signal.SIGKILL)
    place.decide("make", type="approve")
    assert denial(waiting) is None
    [token] = json.loads(place.sayso("token", "list", "--json"))["items"][1:]
    assert (token["name"], token["roles"]) == ("claude-code (ada)", ["caller"])


def test_calls_are_on_record_again_after_the_ledger_was_deleted(place):
    place.add_hook("claude-code")
    session = StandIn(place).prompt()
    assert denial(session.propose("ls old")) is None
    shutil.rmtree(place.folder / ".sayso")  # as `git clean -dx` does
    assert denial(session.propose("ls new")) is None
    assert [call["args"]["command"] for call in session.record()] == ["ls new"]
    assert (place.folder / ".sayso/ledger.db").exists()


def test_the_hook_takes_over_from_a_console_of_other_settings_unless_a_hook_may_use_that(place):
    place.add_hook("claude-code")
    session = StandIn(place).prompt()
    (other := place.folder / "other.toml").write_text(POLICY)
    words = ["claude-code", "--agent=coder", "--wait=60", f"--config={other}"]
    assert place.start([sys.executable, "-m", "sayso.hooks.local", json.dumps(words)]).wait() == 0
    assert f"has the policies of {other}" in denial(session.propose("ls"))

    other.write_text('[mcp.files]\ncommand = "files"\n[gateway]\nservers = ["files"]\n')
    assert denial(session.propose("ls")) is None
    assert place.server["settings"] == str(place.file)


def test_a_relative_data_folder_puts_nothing_into_the_project(place):
    place.add_hook("claude-code")
    place.env["XDG_DATA_HOME"] = "data"
    session = StandIn(place).prompt()
    assert list(place.home.glob("**/sayso/consoles/hooks/sessions/*/request"))
    place.env["HOME"] = "."
    assert "Set HOME to a full path" in denial(session.propose("ls"))
    assert sorted(each.name for each in place.folder.iterdir()) == [".claude", "sayso.toml"]


def test_a_pause_opens_in_the_browser_if_that_was_asked_for(place):
    browser = place.home / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > "$HOME/draft" && mv "$HOME/draft" "$HOME/opened"\n')
    browser.chmod(0o755)
    place.env["BROWSER"] = str(browser)
    place.install("gemini", "--open")
    StandIn(place, "gemini").propose("make")
    eventually((place.home / "opened").exists)
    assert (place.home / "opened").read_text().endswith(f"&pause={place.pause('make')['id']}\n")


def test_a_remote_server_is_used_with_a_token_that_stays_out_of_the_project(place, tmp_path):
    (tmp_path / "laptop").mkdir()
    server = place.start([sys.executable, "-m", "sayso", "serve", "--port", "0", "--json"])
    url = json.loads(server.stdout.readline())["url"]
    caller = place.sayso("token", "create", "laptop", "--role", "caller").strip()
    [owner] = place.data.glob("*.token")

    with Workplace(tmp_path / "laptop", policy=None) as laptop:
        for token, cause in (
            (owner.read_text(), "can do more than put calls"),
            ("wrong", "This token is wrong"),
            ("\0".join(caller), "save its file as UTF-8"),
        ):
            with pytest.raises(AssertionError, match=cause):
                laptop.install("claude-code", "--url", url, input=token)
        assert list(laptop.folder.iterdir()) == []

        laptop.install("claude-code", "--url", f"{url}/", input=f"\ufeff\r\n {caller}\r\n")
        [written] = [file.read_text() for file in laptop.folder.rglob("*") if file.is_file()]
        assert caller not in written and url not in written
        session = StandIn(laptop).prompt()
        hook = session.propose("make")
        place.decide("make", type="approve")
        assert answer(hook)["hookSpecificOutput"]["permissionDecision"] == "allow"

        server.kill()
        server.wait()
        assert "could not record" in session.report("make", tool_response="Made.")["systemMessage"]
        assert f"No sayso server answers at {url}" in denial(session.propose("ls"))
        laptop.sayso("hook", "uninstall", "claude-code")
        assert list(laptop.data.glob("hooks/remote/*")) == []
