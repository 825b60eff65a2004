"""Skills to start from."""

from dormouse.skills.graph import INPUT, OUTPUT, Block, End, Link, Skill

TEMPLATES = {
    "Question and answer": Skill(
        "ask",
        "Answers a question",
        (
            Block("question", INPUT, "question", position=(40, 120)),
            Block("ai", "ai_text", position=(340, 120)),
            Block("answer", OUTPUT, "answer", position=(640, 120)),
        ),
        (Link(End("question", "value"), End("ai", "prompt")), Link(End("ai", "text"), End("answer", "value"))),
    ),
    "Calculator": Skill(
        "calculator",
        "Calculates with a and b",
        (
            Block("a", INPUT, "a", position=(40, 40)),
            Block("b", INPUT, "b", position=(40, 220)),
            Block("calculator", "calculator", config={"operation": "add"}, position=(340, 120)),
            Block("result", OUTPUT, "result", position=(640, 120)),
        ),
        (
            Link(End("a", "value"), End("calculator", "a")),
            Link(End("b", "value"), End("calculator", "b")),
            Link(End("calculator", "result"), End("result", "value")),
        ),
    ),
}
