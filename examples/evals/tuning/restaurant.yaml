# Model-labelled conversations. The prompts were tuned on these.
agent: ../../restaurant_agent.yaml
conversations:
  - name: all at once
    turns:
      - user: Table for 4 tomorrow at 7pm under Garcia
        call: ReserveTable
        arguments: {date: $today+1, time: "19:00", guests: 4, name: Garcia}
        then: approve

  - name: one detail at a time
    turns:
      - user: I'd like to make a reservation
      - user: Next Thursday
      - user: 8:30 pm
      - user: Two people
      - user: Priya Nair
        call: ReserveTable
        arguments: {date: $thursday, time: "20:30", guests: 2, name: Priya Nair}
        then: approve

  - name: desserts
    turns:
      - user: What desserts do you have?
        call: ShowMenu
        arguments: {course: desserts}
      - user: And drinks?
        call: ShowMenu
        arguments: {course: drinks}

  - name: cancel with a code
    turns:
      - user: Please cancel reservation R4821
        call: CancelReservation
        arguments: {reservation_code: R4821}
        then: approve

  - name: opening hours
    turns:
      - user: Hello
      - user: What time do you close?
        call: OpeningHours

  - name: the count corrected
    turns:
      - user: I need a table for 3 on Friday at 8pm
      - user: Oh wait, we'll be 5
      - user: My name is Tom Becker
        call: ReserveTable
        arguments: {date: $friday, time: "20:00", guests: 5, name: Tom Becker}
        then: approve

  - name: the menu without a course
    turns:
      - user: Can I see the menu?
      - user: The starters
        call: ShowMenu
        arguments: {course: starters}

  - name: typos
    turns:
      - user: resrve a tabel for 2 on wendesday at 1pm
      - user: name is Chen
        call: ReserveTable
        arguments: {date: $wednesday, time: "13:00", guests: 2, name: Chen}
        then: approve

  - name: reserve, then cancel it
    turns:
      - user: Book a table for 8 on the 5th of May at 19:00 for Novak
        call: ReserveTable
        arguments: {date: $05-05, time: "19:00", guests: 8, name: Novak}
        then: approve
      - user: Sorry, plans changed. Please cancel that
        call: CancelReservation
        arguments: {reservation_code: "{result.reservation_code}"}
        then: approve

  - name: small talk only
    turns:
      - user: hey
      - user: Lovely weather today, isn't it?
      - user: ok bye

  - name: too many guests
    turns:
      - user: Hi, this is Maria Silva. I'd like a table for 30 on June 6 at 6pm
      - user: Fine, 10 people
        call: ReserveTable
        arguments: {date: $06-06, time: "18:00", guests: 10, name: Maria Silva}
        then: approve

  - name: rejected
    turns:
      - user: A table for 2 in three days at 8pm please, under Kim
        call: ReserveTable
        arguments: {date: $today+3, time: "20:00", guests: 2, name: Kim}
        then: reject
      - user: Never mind, thanks

  - name: bare numbers
    turns:
      - user: table for tomorrow please
      - user: 7pm
      - user: "4"
      - user: Adams
        call: ReserveTable
        arguments: {date: $today+1, time: "19:00", guests: 4, name: Adams}
        then: approve

  - name: the day corrected
    turns:
      - user: Dinner for 2 on Monday at 7pm
      - user: Not Monday, Tuesday
      - user: Put it under Yamamoto
        call: ReserveTable
        arguments: {date: $tuesday, time: "19:00", guests: 2, name: Yamamoto}
        then: approve

  - name: giving up
    turns:
      - user: I'd like to book a table
      - user: Actually forget it
      - user: What starters are there?
        call: ShowMenu
        arguments: {course: starters}

  - name: a birthday
    turns:
      - user: It's my wife's birthday on July 19 and we'd love to come at 8 pm, five of us
      - user: Daniel Weiss
        call: ReserveTable
        arguments: {date: $07-19, time: "20:00", guests: 5, name: Daniel Weiss}
        then: approve

  - name: the name last
    turns:
      - user: Can I book a table for six on March 12 at 6pm?
      - user: It's under Okafor
        call: ReserveTable
        arguments: {date: $03-12, time: "18:00", guests: 6, name: Okafor}
        then: approve
      - user: Great, see you then

  - name: cancel without a code
    turns:
      - user: We can't make it, I need to cancel my booking
      - user: The code is R7730
        call: CancelReservation
        arguments: {reservation_code: R7730}
        then: approve

  - name: the time corrected over an approval
    turns:
      - user: Reserve a table for two tonight at 7:30pm, name Lindqvist
        call: ReserveTable
        arguments: {date: $today, time: "19:30", guests: 2, name: Lindqvist}
      - user: Could we do 9pm instead?
        call: ReserveTable
        arguments: {date: $today, time: "21:00", guests: 2, name: Lindqvist}
        then: approve

  - name: the menu, then a table
    turns:
      - user: What are your main courses?
        call: ShowMenu
        arguments: {course: mains}
      - user: Sounds good. I'd like to come with 4 people on April 2 at noon
      - user: Rossi
        call: ReserveTable
        arguments: {date: $04-02, time: "12:00", guests: 4, name: Rossi}
        then: approve

  - name: hours in the middle of a booking
    turns:
      - user: I want a table on Sunday
      - user: When do you open?
        call: OpeningHours
      - user: OK, 12:30 then, for 3 people, name Haddad
        call: ReserveTable
        arguments: {date: $sunday, time: "12:30", guests: 3, name: Haddad}
        then: approve

  - name: wine
    turns:
      - user: Do you have any wine?
        call: ShowMenu
        arguments: {course: drinks}

  - name: open on Sundays
    turns:
      - user: Are you open on Sundays?
        call: OpeningHours
      - user: Perfect, thanks

  - name: a code in lower case
    turns:
      - user: hi, cancle r1099 pls
        call: CancelReservation
        arguments: {reservation_code: R1099}
        then: approve

  - name: name last
    turns:
    - user: hi, could we get a table for six on Friday at 8pm?
    - user: It's Okafor
      call: ReserveTable
      arguments:
        date: $friday
        time: '20:00'
        guests: 6
        name: Okafor
      then: approve
    - user: perfect, see you then
  - name: closing time, then a table
    turns:
    - user: how late are you open?
      call: OpeningHours
    - user: great, put me down for 2 people at 9pm tomorrow, name is Chen
      call: ReserveTable
      arguments:
        date: $today+1
        time: '21:00'
        guests: 2
        name: Chen
      then: approve
  - name: cannot come
    turns:
    - user: Something came up and we can't make it to our booking
    - user: the code is R4471
      call: CancelReservation
      arguments:
        reservation_code: R4471
      then: approve
  - name: a couple at noon
    turns:
    - user: I'd like lunch for my wife and me on Wednesday
    - user: noon
    - user: under Patel please
      call: ReserveTable
      arguments:
        date: $wednesday
        time: '12:00'
        guests: 2
        name: Patel
      then: approve
  - name: wine and appetizers
    turns:
    - user: do you serve wine?
      call: ShowMenu
      arguments:
        course: drinks
    - user: and what appetizers are there
      call: ShowMenu
      arguments:
        course: starters
  - name: a compliment
    turns:
    - user: Just wanted to say dinner last night was wonderful
    - user: are you open on Sundays?
      call: OpeningHours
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
