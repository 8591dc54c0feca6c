# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../helpdesk_agent.yaml
conversations:
  - name: payroll cannot print
    turns:
      - user: hey is this IT?
      - user: The printer in payroll is dead and payslips go out in an hour. Log it as high priority please
        call: OpenTicket
        arguments: {problem: ~printer, priority: high}
        then: approve
      - user: what was the ticket number again?
  - name: a screen for longer
    turns:
      - user: Could I get a list of the monitors I can borrow?
        call: FindEquipment
        arguments: {kind: monitor}
      - user: The LG please, till March 5
        call: BorrowEquipment
        arguments: {asset_tag: MN-238, return_date: $03-05}
        then: reject
      - user: project got extended, make that March 19
        call: BorrowEquipment
        arguments: {asset_tag: MN-238, return_date: $03-19}
        then: approve
  - name: a ticket and a headset at once
    turns:
      - user: two things - where's IT-6035 at, and what spare headsets have you got?
        calls:
          - {call: CheckTicket, arguments: {ticket_id: IT-6035}}
          - {call: FindEquipment, arguments: {kind: headset}}
      - user: I'll borrow the Poly until Thursday
        call: BorrowEquipment
        arguments: {asset_tag: HS-148, return_date: $thursday}
        then: approve
  - name: a phone in italian
    turns:
      - user: Buongiorno, mi serve un telefono in prestito, quali avete?
        call: FindEquipment
        arguments: {kind: phone}
      - user: Prendo il Pixel
      - user: Lo riporto domani
        call: BorrowEquipment
        arguments: {asset_tag: PH-802, return_date: $today+1}
        then: approve
  - name: teams can wait
    turns:
      - user: Not urgent at all, lowest priority, but Teams keeps signing me out overnight. Mind opening a ticket?
        call: OpenTicket
        arguments: {problem: ~Teams, priority: low}
        then: approve
      - user: Ta. While I'm here, could you check on my older one?
      - user: it's IT-1978
        call: CheckTicket
        arguments: {ticket_id: IT-1978}
