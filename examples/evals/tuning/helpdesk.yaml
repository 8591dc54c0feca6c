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
