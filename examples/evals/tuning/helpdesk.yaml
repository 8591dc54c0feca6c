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
  - name: a ticket, then the problem
    turns:
    - user: hi, I'd like to report a problem
    - user: Outlook crashes every time I open an attachment
      call: OpenTicket
      arguments:
        problem: ~outlook
      then: approve
  - name: borrow with a date
    turns:
    - user: what spare monitors do you have
      call: FindEquipment
      arguments:
        kind: monitor
    - user: I'll take the first one, back on March 15
      call: BorrowEquipment
      arguments:
        return_date: $03-15
      row:
        position: 1
      then: approve
  - name: status without a number
    turns:
    - user: I logged a ticket last week and haven't heard anything
    - user: IT-3307
      call: CheckTicket
      arguments:
        ticket_id: IT-3307
    - user: ok cheers
  - name: no rush
    turns:
    - user: can you log a ticket for my sticky spacebar? low priority, no rush
      call: OpenTicket
      arguments:
        problem: ~space
        priority: low
      then: approve
    - user: great, have a nice day
  - name: forgot a headset
    turns:
    - user: I left my headset at home and have calls all day, got a spare?
      call: FindEquipment
      arguments:
        kind: headset
    - user: the Jabra, I'll bring it back tomorrow
      call: BorrowEquipment
      arguments:
        return_date: $today+1
      row:
        position: 1
      then: approve
  - name: opened, then checked
    turns:
    - user: Need a ticket opened, Zoom doesn't detect my camera
      call: OpenTicket
      arguments:
        problem: ~camera
      then: approve
    - user: can you check the status of that ticket?
      call: CheckTicket
      arguments:
        ticket_id: '{result.ticket_id}'
  - name: the newest
    turns:
    - user: I need a loaner phone for a business trip
      call: FindEquipment
      arguments:
        kind: phone
    - user: which one is the newest?
    - user: ok I'll borrow that one until Feb 12
      call: BorrowEquipment
      arguments:
        return_date: $02-12
      row:
        lowest: age_years
      then: approve
  - name: another kind
    turns:
    - user: any laptops available to borrow?
      call: FindEquipment
      arguments:
        kind: laptop
    - user: and headsets?
      call: FindEquipment
      arguments:
        kind: headset
    - user: ok, I'll ask my manager first
  - name: rejected for the date
    turns:
    - user: show me the loaner laptops
      call: FindEquipment
      arguments:
        kind: laptop
    - user: ThinkPad until Monday
      call: BorrowEquipment
      arguments:
        return_date: $monday
      row:
        position: 1
      then: reject
    - user: sorry, I need it until Wednesday actually
      call: BorrowEquipment
      arguments:
        return_date: $wednesday
      row:
        position: 1
      then: approve
  - name: a number corrected
    turns:
    - user: check ticket IT-5560
      call: CheckTicket
      arguments:
        ticket_id: IT-5560
    - user: oops typo, I meant IT-5650
      call: CheckTicket
      arguments:
        ticket_id: IT-5650
  - name: locked out
    turns:
    - user: Hello, is this IT?
    - user: I'm locked out of my payroll account, can you get someone to fix it? Normal priority is fine
      call: OpenTicket
      arguments:
        problem: ~payroll
      then: approve
  - name: a change of subject
    turns:
    - user: I need to put in a ticket
    - user: wait, first tell me where IT-2748 stands
      call: CheckTicket
      arguments:
        ticket_id: IT-2748
    - user: ok. the new ticket is for the projector in room B, it won't turn on
      call: OpenTicket
      arguments:
        problem: ~projector
      then: approve
