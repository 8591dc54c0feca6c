# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../helpdesk_agent.yaml
conversations:
  - name: the wifi gets worse
    turns:
      - user: wifi drops every few mins in meeting room 4, can u put a ticket in
        call: OpenTicket
        arguments: {problem: [~wifi, ~wi-fi]}
        then: reject
      - user: wait the board meets in there at 2. same ticket but high priority
        call: OpenTicket
        arguments: {problem: [~wifi, ~wi-fi], priority: high}
        then: approve
  - name: a laptop after looking at monitors
    turns:
      - user: Left my laptop on the train like an idiot. Any loaners?
        call: FindEquipment
        arguments: {kind: laptop}
      - user: got spare monitors as well?
        call: FindEquipment
        arguments: {kind: monitor}
      - user: I'll manage without a monitor. Just the ThinkPad, you'll have it back Wednesday
        call: BorrowEquipment
        arguments: {asset_tag: LT-204, return_date: $wednesday}
        then: approve
  - name: a ticket's state in spanish
    turns:
      - user: Buenos días, abrí una incidencia hace días y nadie me ha dicho nada, ¿cómo va?
      - user: es la IT-8261
        call: CheckTicket
        arguments: {ticket_id: IT-8261}
  - name: leave is not for the help desk
    turns:
      - user: how many vacation days do I have left this year
      - user: ah ok wrong department. you can tell me if anyone's picked up IT-3094 though?
        call: CheckTicket
        arguments: {ticket_id: IT-3094}
