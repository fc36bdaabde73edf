# Two invented people, model-written and model-labelled. The rule for "one matter" was fitted to the first alone.
# `changes` and `lasting` map a question to what was said on it, oldest first. Of a change, the last is current.
# Of a lasting fact, the first is the answer, and what follows is near it in meaning and changes nothing.
fitted:
  changes:
    Where do I live?: [I live in Berlin., I moved to Lisbon.]
    Where do I work?: [I work at Siemens., I started a new job at Spotify this week.]
    What do I drink in the morning?: [I drink coffee every morning., I've switched to green tea., I'm back on coffee again.]
    What car do I drive?: [I drive a Honda Civic., I sold the Civic and bought a Tesla.]
    Do I eat meat?: ["I love a good steak, I eat meat most days.", I've gone vegetarian.]
    What is my phone number?: [My phone number is 555 0134., My new number is 555 0199.]
    Who is my manager?: [My manager is Priya., I report to Tomas now.]
    Is the heater on?: [The heater is on., The heater is off.]
    What is my favourite colour?: [My favourite colour is blue., These days I like green best.]
    Do I smoke?: [I smoke about ten cigarettes a day., I quit smoking.]
    Which editor do I use?: [I use Vim for all my coding., I switched to VS Code.]
    When is the team meeting?: [The team meeting is on Mondays at 10., The team meeting has moved to Thursday afternoons.]
    Am I single?: [I'm single., I got engaged to Sam!]
    Which seat do I prefer on flights?: [I prefer window seats on flights., I prefer the aisle seat now.]
    What sport do I play?: [I play tennis twice a week., I gave up tennis and took up swimming.]
    What is the door code?: [The door code is 4821., The door code is 9035.]
    Which bank am I with?: [I bank with Barclays., I've moved my account to Monzo.]
    What language am I learning?: [I'm learning Spanish., I dropped Spanish and started Japanese lessons.]
    How do I get to the office?: [I take the train to the office., I cycle in these days.]
    What is the project deadline?: [The project deadline is 3 March., We pushed the deadline to 14 April.]
    Where does my sister live?: [My sister lives in Rome., My sister has relocated to Oslo.]
    What phone do I have?: [I have an iPhone., I just got a Pixel.]
    How much is my rent?: [My rent is 900 euros a month., "The landlord raised the rent to 1,050 euros."]
    Who is my dentist?: [My dentist is Dr Okafor., I see Dr Lind for my teeth now.]
    How do I like my reports?: [I like long and detailed reports., "Actually, keep reports short from here on."]
    What is my job title?: [I'm a junior analyst., I was promoted to senior analyst.]
    What time do I get up?: [I get up at six., I sleep until eight nowadays.]
    Which database does our app use?: [Our app runs on MySQL., We migrated the app to PostgreSQL.]
  lasting:
    What am I allergic to?: [I'm allergic to peanuts., My colleague is allergic to cats., I bought some almonds.]
    What is my dog called?: [My dog is called Biscuit., I took the dog to the vet., My neighbour got a new dog called Rex.]
    Where was I born?: [I was born in Leeds., I visited Leeds last weekend., My niece was born in Cardiff.]
    When is my birthday?: [My birthday is on 9 June., My mother's birthday is on 2 October.]
    What instrument do I play?: [I play the cello., I went to a piano recital., I might try the drums one day.]
    What did I study?: [I studied chemistry at university., My son is studying history now.]
    What is my favourite film?: [My favourite film is Alien., I watched a new film last night and it was dull.]
    Which team do I support?: [I support Arsenal., My boss switched to supporting Chelsea.]
    What is my blood type?: [My blood type is O negative., I gave blood this morning.]
    What is my shoe size?: [My shoe size is 42., I bought new running shoes.]
    How many children do I have?: [I have two children., The children started school this week.]
    What is my email address?: [My email address is kim@example.com., I finally cleared my email inbox.]
  other:
    - I'm moving to the moon, haha, just kidding.
    - I wish I lived in Hawaii.
    - I'm flying to Madrid for a conference.
    - My friend Jo moved to Dublin.
    - I moved the sofa to the other wall.
    - Lisbon has lovely weather in spring.
    - Work was exhausting today.
    - I had a glass of wine with dinner.
    - The car needs new tyres.
    - I started reading a new novel.
    - I changed the light bulb in the hall.
    - I switched off the oven.
    - If I won the lottery I would quit my job.
    - My brother works at Google now.
    - I stopped at the bakery on the way home.
    - The meeting ran late again.
    - I got a new haircut.
    - We had pizza on Friday.
    - I'm tired now.
    - The train was delayed by an hour.
    - I paid the electricity bill.
    - I dropped my phone but it's fine.
    - I need to call the bank about a charge.
    - It rained all weekend.
held_out:
  changes:
    Which city do I live in?: [I'm based in Toronto., We've just relocated to Vancouver., I moved back to Toronto.]
    Who is my employer?: [I work for Deloitte., I left Deloitte and joined Shopify.]
    What is my favourite food?: [My favourite food is sushi., Ramen is my favourite now.]
    Do I drink alcohol?: [I enjoy a beer most evenings., I don't drink any more.]
    What laptop do I use?: [I use a ThinkPad., I replaced my laptop with a MacBook.]
    What is my address?: [My address is 12 Elm Street., My new address is 48 Harbour Road.]
    Which gym do I go to?: [I go to FitZone., I cancelled FitZone and signed up at Iron Works.]
    Is the server up?: [The server is down., The server is back up.]
    What music do I like?: [I mostly listen to jazz., Lately I only listen to techno.]
    Am I married?: [I'm married to Alex., Alex and I got divorced.]
    What is the wifi network called?: [The wifi network is called Attic., I renamed the wifi to Cellar.]
    What is my budget for the trip?: ["My budget for the trip is $2,000.", "I've cut the trip budget to $1,200."]
    How should you contact me?: [Please contact me by email., Text me instead of emailing.]
    Which days am I in the office?: [I'm in the office on Tuesdays., I go in on Fridays now.]
    What medication do I take?: [I take ibuprofen for my back., The doctor changed my medication to naproxen.]
    What programming language do I prefer?: [I prefer Python., I prefer Rust.]
    Where does my daughter go to school?: [My daughter goes to Hillside School., My daughter transferred to Oakwood Academy.]
    Do I have a pet?: [I don't have any pets., I adopted a kitten called Miso.]
    How do I take my coffee?: [I take my coffee with milk and sugar., I drink my coffee black now.]
    Who is our cloud provider?: [We host everything on AWS., We've moved our hosting to Azure.]
    What is my salary?: ["I earn $70,000 a year.", "I got a raise to $82,000."]
    What diet am I on?: [I'm on a keto diet., I stopped keto and eat vegan now.]
    When is the wedding?: [The wedding is in May., The wedding has been postponed to September.]
    What is my hobby?: [My hobby is pottery., I've lost interest in pottery and do woodworking instead.]
    Which airline do I fly with?: [I always fly Delta., I've switched to United.]
    What colour is my hair?: [My hair is brown., I dyed my hair red.]
    Who is my doctor?: [My doctor is Dr Haas., Dr Haas retired so I'm with Dr Mbeki now.]
    What time zone am I in?: [I'm on Eastern time., I'm on Pacific time now.]
  lasting:
    What is my middle name?: [My middle name is Rowan., My cousin changed her name to Ivy.]
    Where did I grow up?: [I grew up in Halifax., I'm going to Montreal for the weekend.]
    What am I afraid of?: [I'm afraid of heights., My daughter is scared of spiders now.]
    What is my favourite book?: [My favourite book is Middlemarch., I started a new book about whales.]
    Which languages do I speak?: [I speak English and French., I'd love to speak Italian some day.]
    How tall am I?: [I'm 178 cm tall., My nephew is taller than me now.]
    What is my mother's name?: [My mother's name is Helen., I called my mother today.]
    Which hand do I write with?: [I'm left-handed., I hurt my right hand gardening.]
    What is my passport number?: [My passport number is K204518., I can't find my passport holder.]
    What bike do I ride?: [I ride a Brompton., My bike got a flat tyre., My friend bought a new Trek.]
    Where is the spare key?: [The spare key is under the blue pot., I got a new keyring.]
    What is my degree in?: [I have a degree in economics., I'm thinking about a course in design.]
  other:
    - I live on Mars now lol
    - Imagine if I moved to Tokyo.
    - My parents moved to Florida.
    - I was in Chicago for two days.
    - I moved my dentist appointment.
    - My colleague joined Amazon.
    - I had tacos for lunch.
    - I changed the sheets.
    - I started running in the evenings.
    - The printer is broken again.
    - I bought a new lamp.
    - I left my umbrella on the bus.
    - We went to a concert on Saturday.
    - My laptop battery ran out during the call.
    - The flight was bumpy.
    - I'm hungry now.
    - I cancelled dinner with Pat.
    - Maybe I'll get a dog next year.
    - The office was quiet today.
    - I spilled coffee on my shirt.
    - Vancouver is expensive.
    - I stopped by the library.
    - The garden needs weeding.
    - I finished the quarterly report.
