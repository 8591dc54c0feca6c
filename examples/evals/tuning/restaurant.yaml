# Model-written, model-labelled conversations. The built-in model was tuned on these.
agent: ../../restaurant_agent.yaml
conversations:
  - name: table for four in one message
    turns:
      - user: Hello, could I get a table for 4 tomorrow at 7:30pm? Name is Okafor.
        call: ReserveTable
        arguments: {date: $today+1, time: '19:30', guests: 4, name: Okafor}
        then: approve
      - user: Lovely, see you then
  - name: anniversary dinner bit by bit
    turns:
      - user: hi it's our anniversary on Saturday and I'd love to book dinner
      - user: just the two of us, 8 o'clock
      - user: put it under Hannah Lindqvist
        call: ReserveTable
        arguments: {date: $saturday, time: '20:00', guests: 2, name: Hannah Lindqvist}
        then: approve
  - name: mains and something sweet
    turns:
      - user: what main courses do you do?
        call: ShowMenu
        arguments: {course: mains}
      - user: which of those is cheapest
      - user: and deserts?
        call: ShowMenu
        arguments: {course: desserts}
  - name: one more colleague for lunch
    turns:
      - user: Team lunch on April 17, 12:30, 6 people, under Devesh
        call: ReserveTable
        arguments: {date: $04-17, time: '12:30', guests: 6, name: Devesh}
        then: reject
      - user: forgot to count myself lol, it's 7
        call: ReserveTable
        arguments: {date: $04-17, time: '12:30', guests: 7, name: Devesh}
        then: approve
  - name: sick child so cancelling
    turns:
      - user: So sorry, our son has come down with something and we won't make it tonight. I need to cancel
      - user: The email says R5832
        call: CancelReservation
        arguments: {reservation_code: R5832}
        then: approve
  - name: closing time and a late table
    turns:
      - user: how late are you guys open
        call: OpeningHours
      - user: cool can u fit 3 of us in tonight at 9
      - user: Marco
        call: ReserveTable
        arguments: {date: $today, time: '21:00', guests: 3, name: Marco}
        then: approve
  - name: drinks in the middle of a booking
    turns:
      - user: I'd like to make a resevation for five people on Wednesday
      - user: Before I forget, can I see the drinks list?
        call: ShowMenu
        arguments: {course: drinks}
      - user: Good. So 6:15 pm for the table, and the name is Whitfield
        call: ReserveTable
        arguments: {date: $wednesday, time: '18:15', guests: 5, name: Whitfield}
        then: approve
  - name: booked and then called off
    turns:
      - user: This is Yuki Tanabe. Table for two at noon on September 2nd please
        call: ReserveTable
        arguments: {date: $09-02, time: '12:00', guests: 2, name: [Yuki Tanabe, Tanabe]}
        then: approve
      - user: Oh no, my friend says she's away that week. Please cancel it
        call: CancelReservation
        arguments: {reservation_code: '{result.reservation_code}'}
        then: approve
  - name: small talk only
    turns:
      - user: hey
      - user: Lovely weather today, isn't it?
      - user: ok bye
  - name: in italian with one more guest
    turns:
      - user: Buonasera, vorrei un tavolo per quattro domani alle 20:30
      - user: A nome Ferri
        call: ReserveTable
        arguments: {date: $today+1, time: '20:30', guests: 4, name: Ferri}
        then: reject
      - user: Scusi, siamo in cinque
        call: ReserveTable
        arguments: {date: $today+1, time: '20:30', guests: 5, name: Ferri}
        then: approve
  - name: two courses at once and no delivery
    turns:
      - user: can I see the starters and the desserts
        calls:
          - {call: ShowMenu, arguments: {course: starters}}
          - {call: ShowMenu, arguments: {course: desserts}}
      - user: great, deliver a burrata and a tiramisu to my flat please
  - name: in french a cancellation
    turns:
      - user: Bonjour, je dois annuler ma réservation
      - user: c'est la R4471
        call: CancelReservation
        arguments: {reservation_code: R4471}
        then: approve
  - name: after the theatre
    turns:
      - user: Evening! Any chance of a table for six on Friday?
      - user: 9.15pm, and it's under Novak
        call: ReserveTable
        arguments: {date: $friday, time: '21:15', guests: 6, name: Novak}
        then: approve
      - user: Could you also call us a taxi for afterwards?
  - name: an hour earlier
    turns:
      - user: table for 2, feb 14, 8pm, name's Adeyemi
        call: ReserveTable
        arguments: {date: $02-14, time: '20:00', guests: 2, name: Adeyemi}
        then: reject
      - user: babysitter has to leave early, can we do 7 pm instead
        call: ReserveTable
        arguments: {date: $02-14, time: '19:00', guests: 2, name: Adeyemi}
        then: approve
  - name: sunday lunch in german
    turns:
      - user: Hallo, ich möchte für Sonntag um 13 Uhr einen Tisch reservieren
      - user: Wir sind zu dritt, auf den Namen Brandt
        call: ReserveTable
        arguments: {date: $sunday, time: '13:00', guests: 3, name: Brandt}
        then: approve
      - user: Vielen Dank, bis dann!
  - name: sweets and hours in italian
    turns:
      - user: Ciao, che dolci avete?
        call: ShowMenu
        arguments: {course: desserts}
      - user: quanto costa il tiramisù?
      - user: e a che ora chiudete?
        call: OpeningHours
  - name: a misread code
    turns:
      - user: Trains are on strike so please cancel booking R7719
        call: CancelReservation
        arguments: {reservation_code: R7719}
        then: reject
      - user: hang on, misread it. It ends in 16 not 19, so R7716
        call: CancelReservation
        arguments: {reservation_code: R7716}
        then: approve
