import tomlkit

from tests.tools import servers


def test_check_shows_what_a_gateway_does_with_reads_prompts_sampling_and_unlisted_tools(project):
    shaky, everything = servers.shaky(project.folder), servers.everything()
    mcp = {each.name: {"command": each.command, "args": each.args} for each in (shaky, everything)}
    gateway = {"servers": list(mcp), "policy": {"allow": ["*"]}, "only": {"shaky": ["pid"]}}
    project.add(tomlkit.dumps({"mcp": mcp, "gateway": gateway}))

    verdicts = {each["name"]: each["then"] for each in project("check", "--json").json["gateway"]["tools"]}
    assert (verdicts["pid"], verdicts["note"]) == ("allow", "deny")
    assert {name: then for name, then in verdicts.items() if "/" in name} == {
        "shaky:sampling/createMessage": "deny",
        "everything:resources/read": "ask",
        "everything:prompts/get": "allow",
        "everything:sampling/createMessage": "ask",
    }


def test_check_explains_the_gateway_as_it_does_an_agent(project):
    server = servers.shaky(project.folder)
    gateway = {"servers": ["shaky"], "policy": {"default": "ask", "repeats": 4}}
    mcp = {"shaky": {"command": server.command, "args": server.args}}
    project.add(tomlkit.dumps({"mcp": mcp, "gateway": gateway}))

    assert "at 4 repeats with no progress" in project("check").out.partition("gateway")[2]
    checked = project("check", "--json").json
    assert list(checked) == ["file", "agents", "gateway", "warnings"]
    for each in [*checked["agents"], checked["gateway"]]:
        assert " ".join(each) == "path model tools budgets repeats breakpoints max_steps policy"
        assert list(each["tools"][0]) == ["name", "then", "why", "rules", "idempotent"]


def test_check_shows_each_tools_time_limit(project):
    project.add('timeout = "30s"\ntimeouts = { refund = "10m" }\n')
    [support] = [each for each in project("check", "--json").json["agents"] if each["path"] == ["support"]]
    assert [tool["timeout"] for tool in support["tools"][:2]] == ["10m", "30s"]
    assert "Time limit: 10m." in project("check").out
