import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rldoctor.base.text.secrets import Censor, has_unescaped_password, without_secrets


@given(
    user=st.sampled_from(["me", "first.last", "me@corp.example", "__token__", ""]),
    middle=st.text("/@#?:%'\\+=.a1", max_size=6),
    host=st.sampled_from(["index.example/simple", "127.0.0.1:9/simple", "nexus:8081", "proxy"]),
)
def test_no_part_of_a_password_survives(user, middle, host):
    address = f"https://{user}:Qx{middle}Zv@{host}"
    if "://" not in middle:
        assert without_secrets(f"cannot fetch `{address}` today") == f"cannot fetch `https://***@{host}` today"
        assert json.loads(without_secrets(json.dumps([address, "a@b"]))) == [f"https://***@{host}", "a@b"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://to/ken@index.example/simple", "https://***@index.example/simple"),
        ("http://me:12#34@index.example", "http://***@index.example"),
        ("git+https://me:pw@git.example/a/b@v1", "git+https://***@git.example/a/b@v1"),
        ("http://a:b/c@one.example,http://d:e@two.example", "http://***@one.example,http://***@two.example"),
    ],
)
def test_the_rest_of_an_address_is_kept(text, shown):
    assert without_secrets(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "git+https://git.example/a/b.git@v1.2",
        "git+https://git.example:8443/a/b@main",
        "http://localhost:4873/@scope/name",
        "http://[::1]:8080/simple",
        "http://nexus:8081/simple http://other:80,http://third",
        "file:///home/me@corp.example/wheels",
        "see https://docs.example/page or write to me@corp.example",
    ],
)
def test_an_address_with_no_secret_is_left_alone(text):
    assert (without_secrets(text), has_unescaped_password(text)) == (text, False)


@pytest.mark.parametrize(
    ("password", "bad"), [("a/b", True), ("1#2", True), ("a b", True), ("a@b", False), ("a%2F", False)]
)
def test_a_password_that_a_parser_would_cut_is_noticed(password, bad):
    assert has_unescaped_password(f"https://me:{password}@index.example/simple") == bad


@pytest.mark.parametrize(
    "text",
    [
        "python train.py --wandb-api-key Zq81 --seed 1",
        "AWS_SECRET_ACCESS_KEY=Zq81/x python train.py",
        'os.environ["WANDB_API_KEY"] = "Zq81abcd"',
        "Experiment(api_key='Zq81abcd', project='pong')",
        "wandb login Zq81abcdefghijklmnop",
        "api_key: Zq81abcdefgh",
        'api_key: str = "Zq81abcd"',
        "Authorization: Basic Zq81abcdefgh",
        "https://hooks.slack.com/services/T0/B0/Zq81",
        '{"password": "Zq81 abcd"}',
        'wandb.login(key="Zq81abcdefghijklmnop")',
    ],
)
def test_a_secret_is_known_by_its_name_in_commands_and_in_code(text):
    assert "Zq81" not in Censor().text(text)


@pytest.mark.parametrize(
    "text",
    [
        "--tokenizer gpt2 --max-tokens 5",
        "sorted(rows, key='score')",
        "KeyError: 'observation'",
        "key = split(key)",
        "/data/t/halfcheetah-medium-v2",
        "--sig=0.2",
        'key="observation_image_0"',
        'OBS_KEY = "observation"',
        "--max_token 512",
    ],
)
def test_what_only_sounds_like_a_secret_stays(text):
    assert Censor().text(text) == text
