"""`dormouse memory`."""


def test_notes_are_added_listed_found_corrected_and_removed(dormouse):
    dormouse.spawn()
    assert "No notes." in dormouse.run("memory", "list", "pip").out
    car, tea = (
        dormouse.json("memory", "add", "pip", *text.split()) for text in ("drives a Volvo", "likes \x1b[2J tea")
    )
    assert dormouse.json("memory", "list", "pip") == [car, tea] and car["whose"] == "owner"
    assert dormouse.json("memory", "list", "pip", "--limit", 1) == [tea]
    assert "\x1b" not in dormouse.run("memory", "list", "pip").out

    edited = dormouse.json("memory", "edit", "pip", f" {car['id'].upper()} ", "\ufeff住在北京\r\n")
    assert (edited["id"], edited["text"]) == (car["id"], "住在北京")
    assert [dormouse.json("memory", "search", "pip", words) for words in ("北京", "volvo")] == [[edited], []]

    for text in (" ", "x" * 1001):
        assert "1 to 1,000 characters" in dormouse.run("memory", "edit", "pip", car["id"], text, code=2).err
    assert "No note has the id" in dormouse.run("memory", "remove", "pip", tea["id"], "7", code=None).err
    assert dormouse.json("memory", "remove", "pip", tea["id"]) == {"removed": [tea["id"]]}
    assert dormouse.json("memory", "list", "pip") == [edited]


def test_the_search_model_is_a_name_a_folder_or_off(dormouse):
    dormouse.spawn()
    for value in ("OFF", "/srv/model/", "https://huggingface.co/some/model"):
        dormouse.run("config", "pip", f"mind.search_model={value}")
    assert "absolute path" in dormouse.run("config", "pip", "mind.search_model=../model", code=2).err
