"""Seeded policies over one tool with every kind of field, and calls that sit on their edges."""

import json

from remit.apps.prove.prover import Prover
from remit.apps.prove.replay import Example
from remit.policy.cedar.policy import Policy
from remit.policy.contracts.manifest import Manifest
from remit.schemas.control import Applied, Limit, ToolSpec
from remit.schemas.past import Figures, PastSpec

MOST = 2**53 - 1
LONGS = [0, 1, -1, 2, 5, 100, 1024, MOST, -MOST]
WORDS = ["", "sun", "a", "ab", "b", 'a"\\u{61}', "é*"]
DECIMALS = ["0.0", "1.5", "-1.5", "100.25", "100.2501"]
MOMENTS = ["1969-12-30T23:00:01Z", "2027-03-14T06:59:59Z", "2027-03-14T00:00:00Z"]
SPANS = ["0ms", "1h", "-90m", "2d3s", "106751991167d"]
ROLES = ["lead", "2 of lead", "supervisor"]
NOWS = [1805007599000, 1805007600000, 1798761600000, 1814400061000]
SCOPES = [
    "principal, action, resource",
    'principal, action == Action::"pay", resource',
    'principal == Agent::"a", action in Action::"writes", resource',
    'principal is Agent, action in [Action::"pay"], resource == Session::"s"',
]


def _optional(schema):
    return {"anyOf": [schema, {"type": "null"}], "default": None}


def _object(**members):
    required = [name for name, it in members.items() if "default" not in it]
    return {"type": "object", "properties": members, "required": required}


INT, TEXT = {"type": "integer"}, {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
DECIMAL = {"type": "string", "format": "decimal"}
ARGS = _object(
    n=INT,
    cents=INT | {"maximum": 1024},
    maybe=_optional(INT),
    to=TEXT,
    price=DECIMAL,
    at={"type": "string", "format": "date-time"},
    tags=TEXTS,
    ids={"type": "array", "items": INT},
    flag={"type": "boolean", "default": False},
    inner=_optional(_object(note=_optional(TEXT))),
)
FACTS = _object(n=INT, to=TEXT, tags=TEXTS, price=DECIMAL)
NOTES = _object(seen=TEXTS | {"default": []}, who=_optional(TEXT))


def prover_for(random, source, promises=()):
    tool = ToolSpec(
        name="pay",
        version="1",
        safety="external",
        surface="external",
        undoable=random.random() < 0.5,
        args_schema=json.dumps(ARGS),
        facts_schema=json.dumps(FACTS),
        cost=random.choice([None, "cents"]),
        limits=random.choice([(), (), (Limit("daily", 100, "cents", "day"),)]),
        past=(PastSpec(name="paid", of=("pay",), sum="cents"),) if "past" in source else (),
    )
    applied = Applied(
        app="any",
        policy=source,
        tools=(tool,),
        notes_schema=json.dumps(NOTES),
        time_zone=random.choice(["UTC", "America/New_York"]),
        promises=promises,
    )
    return Prover(applied, manifest := Manifest.of(applied), Policy(source, manifest))


def _quoted(word):
    return json.dumps(word, ensure_ascii=False)


GRAMMAR = {
    "bool": [
        "context.args.flag",
        "context.untrusted",
        "context.approvals.isEmpty()",
        "context.approvals.contains({role})",
        "context.approvals.containsAll([{role}, {role}])",
        "{long} {order} {long}",
        "{long} {equals} {long}",
        "context.args.n * 1024 + {long} * 1025 {order} {long}",
        "{text} {equals} {text}",
        "{text} like {pattern}",
        "{decimal} {equals} {decimal}",
        "{decimal}.{method}({decimal})",
        "{moment} {order} {moment}",
        "{moment} {equals} {moment}",
        "{span} {order} {span}",
        "{texts}.contains({text})",
        "{texts}.containsAll({texts})",
        "{texts}.containsAny({texts})",
        "{texts} {equals} {texts}",
        "{texts}.isEmpty()",
        "context.args.ids.contains({long})",
        '["sat", "sun"].contains(context.local.weekday)',
        "context.local.weekday == context.args.to",
        "(context.args has maybe && context.args.maybe {order} {long})",
        "(context.args has inner.note && context.args.inner.note == {text})",
        "(context.session has who && context.session.who != {text})",
        "(context.args has undeclared && context.args.undeclared)",
        "{{a: {long}, b: {text}}} == {{a: {long}, b: {text}}}",
        'principal in [Agent::"a", Agent::"c"]',
        'action in Action::"external_writes"',
        *["({bool} && {bool})", "({bool} || {bool})", "!({bool})"] * 3,
        "(if {bool} then {bool} else {bool})",
    ],
    "long": [
        *["context.args.n", "context.args.cents", "context.facts.n", "{number}"] * 2,
        "context.cost",
        "context.spent",
        "context.local.hour",
        "context.local.minute",
        "context.past.paid.sum_with_this",
        "({long} + {long})",
        "({long} - {long})",
        "({long} * {number})",
        "(context.args.n * 1024 + {number})",
        "-({long})",
        "(if {bool} then {long} else {long})",
        "{span}.{unit}()",
    ],
    "text": ["context.args.to", "context.facts.to", "context.user", "{word}", "{word}"],
    "texts": [
        "context.args.tags",
        "context.facts.tags",
        "context.session.seen",
        "[{text}, {word}]",
    ],
    "decimal": ["context.args.price", "context.facts.price", 'decimal("{digits}")'],
    "moment": [
        "context.args.at",
        "context.now",
        "context.local.date",
        'datetime("{instant}")',
        "{moment}.offset({span})",
        "{moment}.toDate()",
    ],
    "span": ['duration("{length}")', "{moment}.durationSince({moment})", "{moment}.toTime()"],
    "number": [f"({it})" for it in (*LONGS, 2**63 - 1, -(2**63))],
    "word": [
        *(_quoted(it).replace("{", "{{").replace("}", "}}") for it in WORDS),
    ],
    "role": list(map(_quoted, ROLES)),
    "pattern": ['"a*"', '"*b"', '"*"', '"a"', '"é\\*"', '"*a*b*"'],
    "digits": DECIMALS,
    "instant": MOMENTS,
    "length": SPANS,
    "order": ["<", "<=", ">", ">="],
    "equals": ["==", "!="],
    "method": ["lessThan", "lessThanOrEqual", "greaterThan", "greaterThanOrEqual"],
    "unit": ["toMilliseconds", "toSeconds", "toMinutes", "toHours", "toDays"],
}


def expression(random, kind="bool", depth=4):
    class Holes(dict):
        def __missing__(self, hole):
            return expression(random, hole, depth - 1)

    forms = GRAMMAR[kind] if depth > 0 else GRAMMAR[kind][: 1 if kind == "span" else 3]
    return random.choice(forms).format_map(Holes())


def policy(random):
    def rule(head):
        clause = random.choice(["when", "unless"])
        condition = expression(random)
        condition = condition.replace("2 of ", "") if "@wait" in head else condition
        return f"{head} ({random.choice(SCOPES)}) {clause} {{ {condition} }};"

    heads = ["permit", "@unattended permit", "forbid", "@wait forbid"]
    rules = [rule(head) for head in random.choices(heads, [2, 3, 1, 1], k=random.randint(0, 2))]
    return "\n".join([rule("@unattended permit"), *rules])


def call(random):
    pick = random.choice

    def some(values):
        return random.sample(values, random.randint(0, 2))

    def long():
        return pick([*LONGS, 1e30])

    args = {
        "n": long(),
        "cents": pick([-1, 0, 1, 5, 100, 1024]),
        "maybe": pick([None, long()]),
        "to": pick(WORDS),
        "price": pick([*DECIMALS, "1.50001", "1e40", "NaN"]),
        "at": pick([*MOMENTS, *MOMENTS, "2027-03-14T00:00:00"]),
        "tags": some(WORDS),
        "ids": some(LONGS),
        "inner": pick([None, {}, {"note": pick(WORDS)}]),
    } | pick([{}, {"flag": True}])
    return Example(
        tool="pay",
        args=args,
        actor=pick(["agent:a", "agent:a", "agent:b"]),
        session=pick("sst"),
        facts={"n": long(), "to": pick(WORDS), "tags": some(WORDS), "price": pick(DECIMALS)},
        notes=pick([{}, {"seen": some(WORDS), "who": pick(WORDS)}]),
        past={"paid": pick([Figures(), Figures(count=2, sum="100", last_ms=1)])},
        unknown_pasts=pick([(), (), ("paid",)]),
        approvals=pick([(), (), ("lead",), ("lead", "lead"), ("supervisor",), ("other",)]),
        now_ms=pick(NOWS),
        spent=pick([0, 5, MOST]),
        untrusted=pick([False, True]),
        user=pick(WORDS),
    )
