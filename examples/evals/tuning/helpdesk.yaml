# Model-written, model-labelled conversations. The built-in model was tuned on these.
agent: ../../helpdesk_agent.yaml
conversations:
  - name: vpn down before a demo
    turns:
      - user: VPN won't connect and I have a client demo in 20 minutes. Please raise a ticket, this is urgent!
        call: OpenTicket
        arguments: {problem: ~VPN, priority: high}
        then: approve
      - user: thank you, fingers crossed
  - name: outlook problem described second
    turns:
      - user: Morning, can I log an issue with you?
      - user: Outlook freezes every time I open an attachment
        call: OpenTicket
        arguments: {problem: ~Outlook}
        then: approve
  - name: chasing two tickets
    turns:
      - user: any news on my ticket? put it in on monday
      - user: IT-4407
        call: CheckTicket
        arguments: {ticket_id: IT-4407}
      - user: and what about IT-4412
        call: CheckTicket
        arguments: {ticket_id: IT-4412}
  - name: loaner laptop for a trip
    turns:
      - user: I'm travelling for work and need a loaner laptop, what do you have?
        call: FindEquipment
        arguments: {kind: laptop}
      - user: I'd like the ThinkPad
      - user: I can bring it back on Tuesday
        call: BorrowEquipment
        arguments: {asset_tag: LT-204, return_date: $tuesday}
        then: approve
  - name: newest spare monitor
    turns:
      - user: are there any spare moniters going
        call: FindEquipment
        arguments: {kind: monitor}
      - user: which is the newest?
      - user: ok I'll borrow that one until January 20
        call: BorrowEquipment
        arguments: {asset_tag: MN-561, return_date: $01-20}
        then: approve
  - name: sticky key is no emergency
    turns:
      - user: The space bar on my keyboard sticks sometimes, could you open a ticket
        call: OpenTicket
        arguments: {problem: [~space bar, ~spacebar, ~keyboard]}
        then: reject
      - user: Put it in as low priority actually, I don't want to jump the queue
        call: OpenTicket
        arguments: {problem: [~space bar, ~spacebar, ~keyboard], priority: low}
        then: approve
  - name: test phone and then the scanner
    turns:
      - user: Which phones are available to borrow? We need one for app testing
        call: FindEquipment
        arguments: {kind: phone}
      - user: Hmm, I'll ask the team which they want. Separate thing, the scanner on the 2nd floor keeps jamming, can you log that?
        call: OpenTicket
        arguments: {problem: ~scanner}
        then: approve
  - name: in spanish a loan
    turns:
      - user: Hola, ¿tenéis algún portátil para prestar?
        call: FindEquipment
        arguments: {kind: laptop}
      - user: Me llevo el MacBook, lo devuelvo el viernes
        call: BorrowEquipment
        arguments: {asset_tag: LT-317, return_date: $friday}
        then: approve
  - name: in german just looking
    turns:
      - user: Welche Monitore kann man ausleihen?
        call: FindEquipment
        arguments: {kind: monitor}
      - user: Danke, ich überlege es mir noch
  - name: in portuguese the wrong ticket
    turns:
      - user: Oi, como está o chamado IT-2210?
        call: CheckTicket
        arguments: {ticket_id: IT-2210}
      - user: opa, errei, é o IT-2201
        call: CheckTicket
        arguments: {ticket_id: IT-2201}
