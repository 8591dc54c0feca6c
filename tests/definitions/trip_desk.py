"""A workflow in the shape of Highway's travel demo, which is submitted as `python_dsl` source.

One branch searches and asks for approval while another answers chat messages. Progress goes back
to the app by webhook. This is a likeness written for these tests, not the demo itself.
"""

from datetime import timedelta

from highway_dsl import TimeoutPolicy, WorkflowBuilder

MODEL = {"provider": "ollama", "model": "hosted-model"}


def get_workflow():
    def ask(builder, task_id, prompt, key):
        limit = TimeoutPolicy(timeout=timedelta(seconds=120))
        kwargs = dict(MODEL, prompt=prompt)
        return builder.task(
            task_id, "tools.llm.call", kwargs=kwargs, result_key=key, timeout_policy=limit
        )

    def report(builder, task_id, content):
        body = {"run": "{{workflow_run_id}}", "step": task_id, "content": content}
        kwargs = {
            "url": "{{inputs.webhook}}",
            "method": "POST",
            "json_data": body,
            "allow_internal": True,
        }
        return builder.task(task_id, "tools.http.request", kwargs=kwargs)

    def planning(builder):
        builder.task(
            "search",
            "tools.long_running.execute_no_manual_heartbeat",
            kwargs={"iterations": 2, "delay_seconds": 0.01},
            result_key="found",
        )
        ask(
            builder, "propose", "Offer {{found.iterations_completed}} trips: {{request}}", "options"
        )
        report(builder, "report_options", "{{options}}")
        return builder.task(
            "wait_approval",
            "tools.approval.request",
            args=["trip_{{workflow_run_id}}", "Book this trip?"],
            kwargs={"approval_data": {"options": "{{options.response}}"}, "timeout_seconds": 1800},
            result_key="approval",
        )

    def one_message(builder):
        answering = {
            "update_name": "user_message",
            "response_tool": "tools.llm.call",
            "response_kwargs": dict(MODEL, prompt="About {{request}}: {{update_payload.message}}"),
            "timeout_seconds": 300,
        }
        builder.task("answer", "tools.update.handle", kwargs=answering)
        return builder.task("count", "tools.simple_counter.increment_counter", result_key="turns")

    def chatting(builder):
        builder.task("no_turns", "tools.simple_counter.init_counter", result_key="turns")
        return builder.while_loop("chat", condition="{{turns.counter}} < 50", loop_body=one_message)

    builder = WorkflowBuilder(name="trip_desk")
    builder.parallel(
        "fork", branches={"plan": planning, "chat": lambda b: chatting(b)}, result_key="forked"
    )
    builder.task(
        "await_plan",
        "tools.workflow.wait_for_branch",
        args=["{{forked}}", "plan"],
        kwargs={"timeout_seconds": 3600},
        result_key="verdict",
    )
    builder.task("end_chat", "tools.workflow.cancel_branch", args=["{{forked}}", "chat"])
    builder.switch(
        "route",
        "{{verdict.status}}",
        {"approved": "confirm", "rejected": "regret"},
        default="lapse",
    )
    ask(builder, "confirm", "Confirm {{options.response}}", "final_message")
    report(builder, "report_booked", "{{final_message}}")
    ask(builder, "regret", "Withdraw {{options.response}}", "final_message")
    report(builder, "report_declined", "{{final_message}}")
    builder.task("lapse", "tools.shell.run", args=["echo 'lapsed'"])
    return builder.build().model_dump(mode="json", exclude_none=True)


if __name__ == "__main__":
    print(get_workflow())
