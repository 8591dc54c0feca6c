# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../restaurant_agent.yaml
conversations:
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
