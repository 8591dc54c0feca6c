# Model-labelled conversations. The prompts were tuned on these.
agent: ../../helpdesk_agent.yaml
conversations:
  - name: a ticket at once
    turns:
    - user: Please open a ticket, the printer on the 3rd floor keeps jamming
      call: OpenTicket
      arguments:
        problem: ~printer
      then: approve
    - user: thanks!
  - name: borrow, date asked
    turns:
    - user: Can I borrow a laptop?
      call: FindEquipment
      arguments:
        kind: laptop
    - user: the MacBook please
    - user: until Friday
      call: BorrowEquipment
      arguments:
        return_date: $friday
      row:
        position: 2
      then: approve
  - name: status with a number
    turns:
    - user: any news on IT-4821?
      call: CheckTicket
      arguments:
        ticket_id: IT-4821
    - user: who's working on it?
  - name: urgent
    turns:
    - user: 'URGENT: the VPN is down and I can''t do any work, please log this as high priority'
      call: OpenTicket
      arguments:
        problem: ~vpn
        priority: high
      then: approve
  - name: only implied
    turns:
    - user: my wifi keeps dropping every few minutes, can someone take a look?
      call: OpenTicket
      arguments:
        problem:
        - ~wifi
        - ~wi-fi
      then: approve
  - name: rejected for the priority
    turns:
    - user: 'raise a ticket: shared drive is not accessible'
      call: OpenTicket
      arguments:
        problem: ~drive
      then: reject
    - user: make it high priority, the whole team is blocked
      call: OpenTicket
      arguments:
        problem: ~drive
        priority: high
      then: approve
  - name: small talk
    turns:
    - user: morning! how's it going
    - user: what kind of stuff can you help with?
  - name: the date first
    turns:
    - user: I need to borrow a monitor until Thursday
      call: FindEquipment
      arguments:
        kind: monitor
    - user: '{row3.asset_tag}'
      call: BorrowEquipment
      arguments:
        return_date: $thursday
      row:
        position: 3
      then: approve
  - name: typos
    turns:
    - user: pls opne a tikcet, excel freezes wen i save
      call: OpenTicket
      arguments:
        problem: ~excel
      then: approve
    - user: also whats hapening with IT-9012
      call: CheckTicket
      arguments:
        ticket_id: IT-9012
  - name: the kind asked
    turns:
    - user: I'd like to borrow some equipment
    - user: a phone
      call: FindEquipment
      arguments:
        kind: phone
    - user: second one, I'll return it in 10 days
      call: BorrowEquipment
      arguments:
        return_date: $today+10
      row:
        position: 2
      then: approve
  - name: a fault, then a loan
    turns:
    - user: My laptop screen is cracked, please file a ticket
      call: OpenTicket
      arguments:
        problem: ~screen
      then: approve
    - user: is there a spare laptop I can use meanwhile?
      call: FindEquipment
      arguments:
        kind: laptop
    - user: the newest one, until January 29
      call: BorrowEquipment
      arguments:
        return_date: $01-29
      row:
        lowest: age_years
      then: approve
  - name: fixed itself
    turns:
    - user: I want to open a ticket
    - user: oh never mind, it started working again
