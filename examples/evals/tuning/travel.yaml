# Model-written, model-labelled conversations. The built-in model was tuned on these.
agent: ../../../usecases/web/agentic-bot/workflows/travel_agent.json
conversations:
  - name: denver to nashville on a budget
    turns:
      - user: Hi, looking for a one way from Denver to Nashville on May 9
        call: SearchFlights
        arguments: {origin: [~Denver, DEN], destination: [~Nashville, BNA], date: $05-09}
      - user: whichever costs the least is fine, book it
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
  - name: visiting a sister in lisbon
    turns:
      - user: my sister just had a baby so I need to get over to Lisbon
      - user: I'm in Dublin
      - user: day after tomorrow if possible
        call: SearchFlights
        arguments: {origin: [~Dublin, DUB], destination: [~Lisbon, LIS], date: $today+2}
      - user: I'll take the second one please
        call: BookTicket
        row: {position: 2}
        then: approve
  - name: conference date was wrong
    turns:
      - user: Flights Toronto to Chicago, October 14th
        call: SearchFlights
        arguments: {origin: [~Toronto, YYZ], destination: [~Chicago, ORD], date: $10-14}
      - user: ugh sorry, just checked and the conference starts earlier. can you do the 12th
        call: SearchFlights
        arguments: {origin: [~Toronto, YYZ], destination: [~Chicago, ORD], date: $10-12}
  - name: prague in december
    turns:
      - user: Is there anything fun going on in Prague in December?
        call: FindEvents
        arguments: {city: ~Prague, month: ~Dec}
      - user: and Budapest, same month?
        call: FindEvents
        arguments: {city: ~Budapest, month: ~Dec}
  - name: thumbs on a phone to barcelona
    turns:
      - user: need a flihgt from manchester to barcelna tomorow
        call: SearchFlights
        arguments: {origin: [~Manchester, MAN], destination: [~Barcelona, barcelna, BCN], date: $today+1}
      - user: what time does the first one land
      - user: ok book that one
        call: BookTicket
        row: {position: 1}
        then: approve
  - name: second thoughts about the seattle flight
    turns:
      - user: Could you check what's flying from Phoenix to Seattle on Thursday?
        call: SearchFlights
        arguments: {origin: [~Phoenix, PHX], destination: [~Seattle, SEA], date: $thursday}
      - user: Let's do {row3.flight_id}
        call: BookTicket
        row: {position: 3}
        then: reject
      - user: Sorry, that's more than I want to spend. Give me the cheapest instead
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
  - name: montreal events and then a flight
    turns:
      - user: what's on in Montreal in June
        call: FindEvents
        arguments: {city: [~Montreal, ~Montréal], month: ~Jun}
      - user: Nice. Find me a flight there from Boston on June 6
        call: SearchFlights
        arguments: {origin: [~Boston, BOS], destination: [~Montreal, ~Montréal, YUL], date: $06-06}
      - user: thanks, I'll talk it over with my wife first
  - name: origin given last
    turns:
      - user: how much is it to fly to Cancun on March 21
      - user: oh right, from Houston
        call: SearchFlights
        arguments: {origin: [~Houston, IAH], destination: [~Cancun, ~Cancún, CUN], date: $03-21}
      - user: are those all direct?
  - name: out to melbourne and back
    turns:
      - user: Brisbane to Melbourne on 18 November please
        call: SearchFlights
        arguments: {origin: [~Brisbane, BNE], destination: [~Melbourne, MEL], date: $11-18}
      - user: The ${row1.price_usd} one works for me
        call: BookTicket
        row: {position: 1}
        then: approve
      - user: Great, now I need to get home again on the 23rd
        call: SearchFlights
        arguments: {origin: [~Melbourne, MEL], destination: [~Brisbane, BNE], date: $11-23}
  - name: flight dropped for things to do
    turns:
      - user: I want to book a flight
      - user: actually hold off on that, first tell me what there is to do in Copenhagen in August
        call: FindEvents
        arguments: {city: ~Copenhagen, month: ~Aug}
  - name: meeting moved to milan
    turns:
      - user: I have to be in Rome for work, leaving Amsterdam three days from now. What have you got?
        call: SearchFlights
        arguments: {origin: [~Amsterdam, AMS], destination: [~Rome, FCO], date: $today+3}
      - user: they've just moved the meeting to Milan, same day
        call: SearchFlights
        arguments: {origin: [~Amsterdam, AMS], destination: [~Milan, MXP], date: $today+3}
  - name: typed over an approval
    turns:
      - user: Paris to Vienna, September 21st
        call: SearchFlights
        arguments: {origin: Paris, destination: Vienna, date: $09-21}
      - user: Give me the least expensive one
        call: BookTicket
        row: {lowest: price_usd}
      - user: Wait, make it September 22
        call: SearchFlights
        arguments: {origin: Paris, destination: Vienna, date: $09-22}
  - name: the other way round
    turns:
      - user: flights Boston to Miami on March 12
        call: SearchFlights
        arguments: {origin: [~Boston, BOS], destination: [~Miami, MIA], date: $03-12}
      - user: no wait, the other way round
        call: SearchFlights
        arguments: {origin: [~Miami, MIA], destination: [~Boston, BOS], date: $03-12}
      - user: book the first one
        call: BookTicket
        row: {position: 1}
        then: approve
  - name: a way back and then the outbound flight
    turns:
      - user: I'd like to fly from Vienna to Athens on June 3
        call: SearchFlights
        arguments: {origin: [~Vienna, VIE], destination: [~Athens, ATH], date: $06-03}
      - user: and what is there coming back on June 10?
        call: SearchFlights
        arguments: {origin: [~Athens, ATH], destination: [~Vienna, VIE], date: $06-10}
      - user: OK, start by booking the cheapest outbound flight
        call: BookTicket
        row: {list: 1, lowest: price_usd}
        then: approve
  - name: the first date was better
    turns:
      - user: Oslo to Berlin on April 8 please
        call: SearchFlights
        arguments: {origin: [~Oslo, OSL], destination: [~Berlin, BER], date: $04-08}
      - user: how about the 9th
        call: SearchFlights
        arguments: {origin: [~Oslo, OSL], destination: [~Berlin, BER], date: $04-09}
      - user: nah, I'll take {list1.row2.flight_id} on the 8th after all
        call: BookTicket
        row: {list: 1, position: 2}
        then: approve
  - name: no tool cancels a flight
    turns:
      - user: Chicago to Dallas on Friday
        call: SearchFlights
        arguments: {origin: [~Chicago, ORD], destination: [~Dallas, DFW], date: $friday}
      - user: the second one, book it
        call: BookTicket
        row: {position: 2}
        then: approve
      - user: can you email me the ticket?
      - user: hm, in that case cancel my flight
  - name: no tool finds a hotel
    turns:
      - user: I need a hotel in Madrid for tomorrow night
      - user: ok then just the flight, from Zurich, tomorrow
        call: SearchFlights
        arguments: {origin: [~Zurich, ~Zürich, ZRH], destination: [~Madrid, MAD], date: $today+1}
  - name: events in two cities at once
    turns:
      - user: What's on in Dublin and in Edinburgh in July?
        calls:
          - {call: FindEvents, arguments: {city: ~Dublin, month: ~Jul}}
          - {call: FindEvents, arguments: {city: ~Edinburgh, month: ~Jul}}
      - user: thanks, that helps
  - name: both legs in one message
    turns:
      - user: Show me flights from Seattle to Denver on May 4, and back on May 11
        calls:
          - call: SearchFlights
            arguments: {origin: [~Seattle, SEA], destination: [~Denver, DEN], date: $05-04}
          - call: SearchFlights
            arguments: {origin: [~Denver, DEN], destination: [~Seattle, SEA], date: $05-11}
  - name: in spanish with a way back
    turns:
      - user: Hola, quiero volar de Madrid a Roma el 15 de mayo
        call: SearchFlights
        arguments: {origin: [~Madrid, MAD], destination: [~Roma, ~Rome, FCO], date: $05-15}
      - user: Resérvame el más barato
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
      - user: ¿Y la vuelta el 22 de mayo?
        call: SearchFlights
        arguments: {origin: [~Roma, ~Rome, FCO], destination: [~Madrid, MAD], date: $05-22}
  - name: in french the wrong way round
    turns:
      - user: Bonjour, je cherche un vol de Paris à Berlin
      - user: demain
        call: SearchFlights
        arguments: {origin: [~Paris, CDG], destination: [~Berlin, BER], date: $today+1}
      - user: Pardon, c'est dans l'autre sens
        call: SearchFlights
        arguments: {origin: [~Berlin, BER], destination: [~Paris, CDG], date: $today+1}
  - name: in german with another day
    turns:
      - user: Ich brauche am Donnerstag einen Flug von Hamburg nach Wien
        call: SearchFlights
        arguments: {origin: [~Hamburg, HAM], destination: [~Wien, ~Vienna, VIE], date: $thursday}
      - user: Ach nein, doch lieber am 20. März
        call: SearchFlights
        arguments: {origin: [~Hamburg, HAM], destination: [~Wien, ~Vienna, VIE], date: $03-20}
      - user: Den zweiten bitte buchen
        call: BookTicket
        row: {position: 2}
        then: approve
  - name: not from there
    turns:
      - user: get me from LA to Tokyo on September 9
        call: SearchFlights
        arguments: {origin: [LA, ~Los Angeles, LAX], destination: [~Tokyo, HND], date: $09-09}
      - user: sorry not LA, I'll be in San Diego by then
        call: SearchFlights
        arguments: {origin: [~San Diego, SAN], destination: [~Tokyo, HND], date: $09-09}
  - name: graduation in atlanta
    turns:
      - user: hiya, my nephew graduates in Atlanta so I'm pricing up flights
      - user: I'd be leaving out of Minneapolis on May 16
        call: SearchFlights
        arguments: {origin: [~Minneapolis, MSP], destination: [~Atlanta, ATL], date: $05-16}
      - user: go ahead and book the least expensive
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
      - user: awesome ty
  - name: cities mixed up
    turns:
      - user: Helsinki - Warsaw, 6 April
        call: SearchFlights
        arguments: {origin: [~Helsinki, HEL], destination: [~Warsaw, WAW], date: $04-06}
      - user: oops I got those backwards, swap them pls
        call: SearchFlights
        arguments: {origin: [~Warsaw, WAW], destination: [~Helsinki, HEL], date: $04-06}
  - name: home from auckland
    turns:
      - user: What flights are there from Sydney to Auckland on 11 August?
        call: SearchFlights
        arguments: {origin: [~Sydney, SYD], destination: [~Auckland, AKL], date: $08-11}
      - user: Book {row2.flight_id} for me
        call: BookTicket
        row: {position: 2}
        then: approve
      - user: I'll need a return too, on August 19th
        call: SearchFlights
        arguments: {origin: [~Auckland, AKL], destination: [~Sydney, SYD], date: $08-19}
      - user: top one on that list, thanks
        call: BookTicket
        row: {position: 1}
        then: approve
  - name: two destinations compared
    turns:
      - user: philly to orlando feb 26
        call: SearchFlights
        arguments: {origin: [~Philadelphia, philly, PHL], destination: [~Orlando, MCO], date: $02-26}
      - user: what if I went to New Orleans instead, same day
        call: SearchFlights
        arguments: {origin: [~Philadelphia, philly, PHL], destination: [~New Orleans, MSY], date: $02-26}
      - user: ok Orlando wins. book the cheapest Orlando flight
        call: BookTicket
        row: {list: 1, lowest: price_usd}
        then: approve
  - name: a seat and a bag
    turns:
      - user: I need to fly Dubai to Mumbai the day after tomorrow
        call: SearchFlights
        arguments: {origin: [~Dubai, DXB], destination: [~Mumbai, BOM], date: $today+2}
      - user: Third option please
        call: BookTicket
        row: {position: 3}
        then: approve
      - user: Can you put me in a window seat and add a checked bag?
  - name: a refund and then events
    turns:
      - user: My flight to Brussels last week was 5 hours late and I want a refund
      - user: Figures. Fine, is anything on in Stockholm in October?
        call: FindEvents
        arguments: {city: ~Stockholm, month: [~Oct, ~-10]}
  - name: two days to compare
    turns:
      - user: Could you look up Austin to Portland for both July 2 and July 3? I'm flexible
        calls:
          - call: SearchFlights
            arguments: {origin: [~Austin, AUS], destination: [~Portland, PDX], date: $07-02}
          - call: SearchFlights
            arguments: {origin: [~Austin, AUS], destination: [~Portland, PDX], date: $07-03}
      - user: Thanks, need to check with my boss before I book
  - name: bogota and not lima
    turns:
      - user: buenas, necesito un vuelo a Santiago para el 8 de junio
      - user: salgo de Lima
        call: SearchFlights
        arguments: {origin: [~Lima, LIM], destination: [~Santiago, SCL], date: $06-08}
      - user: uy perdón, ese día voy a estar en Bogotá, salgo desde ahí
        call: SearchFlights
        arguments: {origin: [~Bogotá, ~Bogota, BOG], destination: [~Santiago, SCL], date: $06-08}
  - name: amsterdam and back to nice
    turns:
      - user: Je voudrais aller de Nice à Amsterdam le 17 avril
        call: SearchFlights
        arguments: {origin: [~Nice, NCE], destination: [~Amsterdam, AMS], date: $04-17}
      - user: Et pour rentrer le 24 avril, il y a quoi ?
        call: SearchFlights
        arguments: {origin: [~Amsterdam, AMS], destination: [~Nice, NCE], date: $04-24}
      - user: Parfait, réservez le moins cher pour ce retour
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
  - name: from munich to oslo
    turns:
      - user: Guten Tag, was gibt es übermorgen für Flüge von München nach Oslo?
        call: SearchFlights
        arguments: {origin: [~München, ~Munich, Munchen, MUC], destination: [~Oslo, OSL], date: $today+2}
      - user: Ich nehme den günstigsten
        call: BookTicket
        row: {lowest: price_usd}
        then: approve
  - name: brazil and not in that direction
    turns:
      - user: Preciso de um voo de Lisboa para São Paulo no dia 12 de março
        call: SearchFlights
        arguments: {origin: [~Lisboa, ~Lisbon, LIS], destination: [~São Paulo, ~Sao Paulo, GRU], date: $03-12}
      - user: desculpa, é ao contrário, eu estou em São Paulo
        call: SearchFlights
        arguments: {origin: [~São Paulo, ~Sao Paulo, GRU], destination: [~Lisboa, ~Lisbon, LIS], date: $03-12}
  - name: cold feet over vegas
    turns:
      - user: any flights detroit to vegas on saturday
        call: SearchFlights
        arguments: {origin: [~Detroit, DTW], destination: [~Vegas, LAS], date: $saturday}
      - user: gimme the first one
        call: BookTicket
        row: {position: 1}
        then: reject
      - user: my buddy can't do saturday. check sunday
        call: SearchFlights
        arguments: {origin: [~Detroit, DTW], destination: [~Vegas, LAS], date: $sunday}
  - name: a weekend in taipei
    turns:
      - user: I've got leave in November, what events does Taipei have then?
        call: FindEvents
        arguments: {city: ~Taipei, month: [~Nov, ~-11]}
      - user: Ooh. I'd fly over from Seoul, leaving Nov 5. What are my options?
        call: SearchFlights
        arguments: {origin: [~Seoul, ICN], destination: [~Taipei, TPE], date: $11-05}
      - user: how long does the first one take?
  - name: the earlier day after all
    turns:
      - user: Manchester to Istanbul, 23rd September
        call: SearchFlights
        arguments: {origin: [~Manchester, MAN], destination: [~Istanbul, IST], date: $09-23}
      - user: Is the 25th any cheaper? Have a look
        call: SearchFlights
        arguments: {origin: [~Manchester, MAN], destination: [~Istanbul, IST], date: $09-25}
      - user: Go back to the 23rd, I'll have the second flight you showed me for that day
        call: BookTicket
        row: {list: 1, position: 2}
        then: approve
