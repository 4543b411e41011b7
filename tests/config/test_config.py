import inspect
import shutil
from pathlib import Path

import pytest

import sayso
from sayso.config import Config, schema
from sayso.gateway import Gateway
from sayso.notify import Notify
from tests.cli.project import LARGE_REFUNDS, REFUND, SETTINGS

AGENT = 'model = { import = "shop:model" }\n[agents.support]\n'


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[agents.support", "is not valid TOML"),
        ("a =\u00a03", "at the character '\\xa0'"),
        ("a = " + "[" * 5_000, "is nested too deeply"),
        ("[agent.support]", 'agent: there is no such setting. Did you mean "agents"?'),
        ("agents = 3", "agents: should be a table"),
        (AGENT + "tool = []", 'agents.support.tool: there is no such setting. Did you mean "tools"?'),
        (AGENT + 'tools = "shop:refund"', "agents.support.tools: should be a list."),
        (AGENT + 'tools = ["shop.py:refund"]', 'should be "module:name"'),
        (AGENT + 'tools = ["shpo:refund"]', 'or installed. Did you mean "shop"?'),
        (AGENT + 'tools = ["shop:refnud"]', 'tools: shop has nothing named "refnud". Did you mean "refund"?'),
        (AGENT + 'tools = ["faulty:x"]', "importing faulty failed at faulty.py, line 2: ZeroDivisionError"),
        (AGENT + 'tools = ["json:x"]', "json.py has the name of a module that Python already uses"),
        (AGENT + 'tools = ["mcp:files"]', "there is no [mcp.files] table"),
        (AGENT + 'tools = ["mcp:files"]\n[mcp.files]\ncomand = "x"', "mcp.files.comand: there is no such"),
        (AGENT + 'template = "raect"', 'agents.support.template: there is no template "raect"'),
        (
            AGENT + 'prompt = "${NOT_SET}"',
            "agents.support.prompt: the environment variable NOT_SET is not set",
        ),
        (AGENT + 'workers = ["b"]\n[agents.b]\nworkers = ["support"]', "support → b → support is a cycle"),
        (AGENT + 'workers = ["suport"]', 'there is no agent named "suport". Did you mean "support"?'),
        (
            SETTINGS + 'deny = ["refnud"]',
            'agents.support.policy.deny: no tool matches "refnud". Did you mean',
        ),
        (SETTINGS + "repeats = 1", "agents.support.policy.repeats: should be"),
        (SETTINGS + 'rules = [{ when = "args.amount >" }]', "agents.support.policy.rules.0.when: "),
        (SETTINGS + "rules = [{ aprovals = 2 }]", 'Did you mean "approvals"?'),
        (SETTINGS + '[agents.suport.policy]\ndeny = ["write"]', "agents.suport: has a policy, but no tools"),
        (AGENT + "tools = [3]", "agents.support.tools.0: should be text in quotes."),
        (AGENT + "models.critic = 3", "agents.support.models.critic: should be text in quotes, or a table"),
        (AGENT + 'model = { import = "shop:model", top_p = 1 }', "model.top_p: there is no such setting."),
        (AGENT + "rounds = 0", "agents.support.rounds: should be a whole number, 1 or more."),
        ("agents.support = 3", "agents.support: should be a table"),
        (SETTINGS + 'rules = [{ facts = "shop:fcats" }]', "policy.rules.0.facts: shop has nothing named"),
        (SETTINGS + "rules = [3]", "agents.support.policy.rules.0: should be a table"),
        ('app = "shop:model"', "Name a sayso.Runtime."),
        ('app = "x:y"\n[agents.support]', "agents: has no effect beside app"),
        (SETTINGS + "[notify]\nurl = []", 'notify.url: there is no such setting. Did you mean "urls"?'),
    ],
    ids=lambda value: value[-30:],
)
def test_an_error_names_the_file_the_key_and_the_way_out(project, settings, message):
    (project.folder / "faulty.py").write_text("\n1 / 0")
    if "json:x" in settings:
        (project.folder / "json.py").touch()
    project.file.write_text(settings)
    result = project("run", "support", "hello")
    assert result.status == 1
    assert result.err.startswith("Error: sayso.toml: ")
    assert message in result.err


@pytest.mark.parametrize(
    ("table", "built"),
    [
        (schema.AgentTable, sayso.Agent),
        (schema.McpTable, sayso.McpServer),
        (schema.GatewayTable, Gateway),
        (schema.NotifyTable, Notify),
    ],
)
def test_every_argument_in_python_is_a_key_in_the_file(table, built):
    assert inspect.signature(built).parameters.keys() - {"name", "origin"} <= table.model_fields.keys()


def test_a_file_saved_on_windows_reads_the_same_and_utf_16_is_named(project):
    project.file.write_text(SETTINGS, encoding="utf-8-sig", newline="\r\n")
    assert Config(project.file).policy("support").ask == ("refund", "write")
    project.file.write_text(SETTINGS, encoding="utf-16")
    with pytest.raises(sayso.ConfigError, match="is not UTF-8"):
        Config(project.file)


def test_a_word_from_a_fixed_list_is_read_in_any_letter_case(project):
    settings = SETTINGS.replace("[agents.support]", '[agents.support]\ntemplate = "React-Critic "')
    project.file.write_text(settings + 'default = "Ask"\nrules = [{ tool = "refund", then = "DENY" }]')
    policy = Config(project.file).policy("support")
    assert (policy.default, policy.rules[0].then) == ("ask", "deny")
    assert project("check").status == 0
    assert project("runs", "--status", "Done").status == project("inbox", "--sort", "Newest").status == 0


def test_variables_are_read_only_where_they_are_needed(project, monkeypatch):
    monkeypatch.setenv("SHOP", "the ${shop}")
    project.file.write_text(
        AGENT + 'prompt = "${SHOP}, ${UNSET:-none}, $${KEPT}, $5"\n[notify]\nurls = ["${UNSET}"]'
    )
    assert Config(project.file).agent("support").prompt == "the ${shop}, none, ${KEPT}, $5"
    assert project("inbox").status == 0


def test_a_policy_is_read_without_the_agents_tools_or_model(project):
    (project.folder / "checks.py").write_text(
        "large = lambda amount: amount > 9\nnever = lambda call, state: None"
    )
    project.file.write_text(
        '[agents.support]\nmodel = "gone:x"\ntools = ["gone:tools"]\n'
        'policy = { breakpoints = ["checks:never"], rules = [{ when = "checks:large" }] }'
    )
    policy = Config(project.file).policy("support")
    assert [policy.check("refund", {"amount": amount}).then for amount in (5, 50)] == ["allow", "ask"]


def test_paths_and_imports_are_relative_to_the_file(project, monkeypatch):
    project.file.write_text(
        'db = "sqlite:///data/runs.db"\n' + SETTINGS + LARGE_REFUNDS + '[mcp.files]\ncommand = "x"'
    )
    (project.folder / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    monkeypatch.setenv("SAYSO_CONFIG", "../sayso.toml")
    assert project.pause()["facts"]["total"] == 250
    assert (project.folder / "data" / "runs.db").exists()
    assert Config(Path("../sayso.toml")).servers[0].cwd == project.folder


def test_the_origin_moves_with_a_project_and_tells_two_apart(project):
    def origin(folder, db=None):
        return Config(project.folder / folder / "sayso.toml", db=db).origin

    for folder in ("one", "two"):
        (project.folder / folder).mkdir()
        shutil.copy(project.file, folder)
    assert origin("one") == origin("two") == origin("one", "postgresql://db/sayso")
    assert origin("one", "shared.db") != origin("two", "shared.db")


def test_app_names_a_runtime_whose_runs_the_command_line_carries_on(project, effects):
    (project.folder / "service.py").write_text(
        "import sayso, shop\n"
        "agent = sayso.Agent('support', model=shop.model, tools=shop.tools)\n"
        "runtime = sayso.Runtime([agent], db='service.db')"
    )
    project.file.write_text('app = "service:runtime"')
    run = sayso.run(Config(project.file).agent("support"), REFUND, interrupt=True, db="service.db")
    assert project("approve", run.pauses[0].id).status == 0
    assert effects.names() == ["refund"]
