"""Edits and take-overs from the terminal."""


def test_a_message_is_edited_and_answered_again(hwe, model):
    model.script("A1", "A2", "B2", "B2 again", "C1", "D1", "D1 again")
    hwe("chat", "send", "one")
    hwe("chat", "send", "two")
    assert hwe("chat", "edit", "zwei").stdout == "B2\n"
    assert hwe("chat", "regenerate").stdout == "B2 again\n"

    first = hwe("chat", "history", "--ids").stdout.split()[0]
    assert hwe("chat", "edit", "--message", first, "eins").stdout == "C1\n"
    assert "no longer" in hwe("chat", "regenerate", "--message", first, status=1).stderr
    hwe("chat", input="/edit uno\n/regenerate\n")
    assert hwe("chat", "history").stdout == "user: uno\nassistant: D1 again\n"


def test_staff_answer_in_the_agents_place(hwe, model):
    model.script("Hello.", "Back again.")
    run_id = hwe("chat", "send", "Hi").stderr.split()[-1]
    assert "Take it over first" in hwe("staff", "send", run_id, "Early", status=1).stderr
    hwe("staff", "take-over", run_id, "--name", "Dana")
    assert "member of staff" in hwe("chat", "send", "Anyone?").stderr
    hwe("staff", "send", run_id, "I am", "here.")
    hwe("staff", "give-back", run_id)
    assert hwe("chat", "send", "Thanks").stdout == "Back again.\n"
    assert "Dana (staff): I am here.\n" in hwe("chat", "history").stdout
