from loopx.turns.hosts import Message, Messages


def test_a_message_waits_until_the_host_has_had_it_and_is_reported_once():
    reported = []
    messages = Messages(on_given=reported.append)
    messages.send("m1", "Use tabs.")
    offered = messages.waiting()
    messages.send("m2", "Use tabs.")
    messages.mark_given(offered)
    messages.mark_given(offered)
    messages.send("m1", "Use tabs.")
    assert messages.given() == reported == [Message("m1", "Use tabs.")]
    assert messages.waiting() == [Message("m2", "Use tabs.")]
