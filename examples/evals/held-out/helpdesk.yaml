# Model-labelled conversations, set aside. Tune nothing on them.
agent: ../../helpdesk_agent.yaml
conversations:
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
