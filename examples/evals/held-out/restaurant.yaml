# Model-labelled conversations, set aside. Tune nothing on them.
agent: ../../restaurant_agent.yaml
conversations:
  - name: name first
    turns:
    - user: Hello, this is Maria Lopez, I'd like to book dinner
    - user: tomorrow, 6:30pm, there will be 3 of us
      call: ReserveTable
      arguments:
        date: $today+1
        time: '18:30'
        guests: 3
        name:
        - Maria Lopez
        - Lopez
      then: approve
  - name: something sweet
    turns:
    - user: got anything sweet for after dinner?
      call: ShowMenu
      arguments:
        course: desserts
    - user: which of those is cheapest?
  - name: rejected for the count
    turns:
    - user: book a tabel for 4 on March 6 at 19:30, name Novak
      call: ReserveTable
      arguments:
        date: $03-06
        time: '19:30'
        guests: 4
        name: Novak
      then: reject
    - user: oops we're actually 5
      call: ReserveTable
      arguments:
        date: $03-06
        time: '19:30'
        guests: 5
        name: Novak
      then: approve
  - name: booked, then cancelled
    turns:
    - user: Reservation for Schmidt, party of 8, Feb 14, 7 pm
      call: ReserveTable
      arguments:
        date: $02-14
        time: '19:00'
        guests: 8
        name: Schmidt
      then: approve
    - user: ugh, plans changed already. please cancel that
      call: CancelReservation
      arguments:
        reservation_code: '{result.reservation_code}'
      then: approve
  - name: a question in the middle
    turns:
    - user: Can I reserve for Thursday at 1pm?
    - user: before that, what main courses do you do?
      call: ShowMenu
      arguments:
        course: mains
    - user: ok good. 4 people, name's Dubois
      call: ReserveTable
      arguments:
        date: $thursday
        time: '13:00'
        guests: 4
        name: Dubois
      then: approve
  - name: cancel at once, then hours
    turns:
    - user: cancel R2093 pls
      call: CancelReservation
      arguments:
        reservation_code: R2093
      then: approve
    - user: what time do you guys open
      call: OpeningHours
    - user: ok thx
