# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../restaurant_agent.yaml
conversations:
  - name: two more for the leaving do
    turns:
      - user: Organising a leaving do - 7 of us, Thursday, 6.30pm. Book it under Priya Raman
        call: ReserveTable
        arguments: {date: $thursday, time: '18:30', guests: 7, name: Priya Raman}
        then: reject
      - user: two more have just said yes, so we're 9 now
        call: ReserveTable
        arguments: {date: $thursday, time: '18:30', guests: 9, name: Priya Raman}
        then: approve
  - name: lunch tomorrow in french
    turns:
      - user: Bonsoir, vous auriez une table pour cinq demain ?
      - user: à 12h30, au nom de Marchand
        call: ReserveTable
        arguments: {date: $today+1, time: '12:30', guests: 5, name: Marchand}
        then: approve
  - name: no delivery
    turns:
      - user: send two lasagnes round to 14 Mill Lane would you
      - user: shame. how late are you open, might walk over
        call: OpeningHours
      - user: and what's there to drink
        call: ShowMenu
        arguments: {course: drinks}
  - name: down with flu
    turns:
      - user: So sorry, the whole house has flu and we won't make our booking
      - user: the text I got says R2058
        call: CancelReservation
        arguments: {reservation_code: R2058}
        then: approve
