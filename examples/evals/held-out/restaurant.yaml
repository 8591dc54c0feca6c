# Model-labelled conversations. Set aside before any tuning: run it for final figures only.
agent: ../../restaurant_agent.yaml
conversations:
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
