# A chat in plain operators, without the `agent` operator. It uses the server's model.
#
#   hwe submit examples/chat_loop.yaml
#
# Send the update `user_message` with {"message": "..."}. After an hour of silence the run ends.
name: chat_loop
variables:
  messages: []
  open: true
tasks:
  chat:
    operator_type: while
    condition: "{{open}}"
    loop_body:
      - task_id: turn
        operator_type: task
        function: tools.update.handle
        kwargs:
          update_name: user_message
          timeout_seconds: 3600
          response_tool: tools.llm.call
          response_kwargs:
            system_prompt: You are a helpful assistant. Keep your answers short.
            messages: "{{messages}}"
            prompt: "{{update_payload.message}}"

      - task_id: how_it_went
        operator_type: switch
        dependencies: [turn]
        switch_on: "{{turn.status}}"
        cases: { success: keep_question, timeout: close }

      - task_id: keep_question
        operator_type: task
        function: tools.variables.append
        args: [messages, { role: user, content: "{{turn.update_payload.message}}" }]

      - task_id: keep_answer
        operator_type: task
        dependencies: [keep_question]
        function: tools.variables.append
        args: [messages, { role: assistant, content: "{{turn.response.response}}" }]
        kwargs: { keep_last: 40 }

      - task_id: close
        operator_type: task
        function: tools.variables.set
        args: [open, false]
